#include "orchestrator/planner/survey.h"

#include "base/integers.h"
#include "comm/cores.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/planner/calibration.h"
#include "orchestrator/planner/calibration_cache.h"
#include "orchestrator/planner/catalogue.h"

#include <math.h>
#include <stdio.h>

Survey survey_host(void) {
    return (Survey){
        .cores = cores_allowed(), .quota = cores_quota(), .host_memory = (double)host_memory_available()};
}

static void guess_type(Survey *survey, const Device *device) {
    const double modest_flops = 300e12, modest_bandwidth = 1.5e12;
    DeviceType *type = &survey->type;
    survey->is_guessed = device->kind == DEVICE_CPU || !catalogue_find(device->name, type);
    if (survey->is_guessed) {
        *type = device->kind == DEVICE_CPU ? catalogue_cpu(1) : catalogue_gpu(modest_flops, modest_bandwidth);
        type->peaks = (Peaks){0};
        snprintf(type->origin, sizeof type->origin, "typical");
    }
    snprintf(type->name, sizeof type->name, "%s", device->name);
    Wires wires = wires_recall(device);
    if ((type->has_measured_link = wires.link.bandwidth > 0))
        type->link = wires.link;
    if ((type->has_measured_network = wires.network.bandwidth > 0))
        type->network = wires.network;
}

static void adopt_rates(Survey *survey, Rates rates) {
    DeviceType *type = &survey->type;
    type->rates = rates;
    if (survey->is_guessed)
        type->peaks = (Peaks){rates.matrix_flops, rates.memory_bandwidth};
    survey->is_guessed = false;
    snprintf(type->origin, sizeof type->origin, "calibrated");
}

Survey survey_by_name(const Device *device) {
    Survey survey = survey_host();
    survey.has_device = true;

    guess_type(&survey, device);
    Rates rates;
    if (calibration_recall(&rates, device))
        adopt_rates(&survey, rates);
    return survey;
}

Survey survey_device(DeviceRequest request, CalibrationPolicy policy) {
    request.threads = 1;
    Error ignored; // whoever needs the device will meet it again
    Device *device = device_open(request, &ignored);
    if (!device)
        return survey_host();
    Survey survey = survey_by_name(device);
    Rates rates;
    if ((policy == CALIBRATE_ALWAYS || (policy == CALIBRATE_IF_GUESSED && survey.is_guessed)) &&
        calibration_measure(&rates, device)) {
        calibration_store(&rates, device);
        guess_type(&survey, device);
        adopt_rates(&survey, rates);
    }
    survey.gpus = device->kind == DEVICE_CUDA ? device_gpu_count() : 0;
    survey.type.memory = (double)device->ops->free_bytes(device);
    device->ops->close(device);
    return survey;
}

typedef struct {
    int32_t workers[2]; // by DeviceKind
    cpu_set_t cores;
} Host;

static void share_cores(DeviceType *type, const Survey *survey, const Host *host, int32_t threads) {
    double cores = fmax(1, fmin(CPU_COUNT(&host->cores), survey->quota));
    int32_t workers = LARGER(host->workers[DEVICE_CPU] + host->workers[DEVICE_CUDA], 1);
    if (threads == JOB_AUTO)
        threads = LARGER((int32_t)cores / workers, 1);
    double gain = fmin(threads, cores);
    snprintf(type->name, sizeof type->name, "CPU (%d thread%s)", threads, threads == 1 ? "" : "s");
    type->rates.matrix_flops *= gain;
    type->rates.attention_flops *= gain;
    type->rates.stream_bandwidth *= gain;
    type->rates.memory_bandwidth *= sqrt(gain);
    type->rates.state_bandwidth *= sqrt(gain);
    type->paging_bandwidth *= sqrt(gain);
    type->peaks = (Peaks){type->peaks.flops * gain, type->peaks.bandwidth * sqrt(gain)};
    type->lanes = fmax(1, cores / threads);
}

static void share_gpus(DeviceType *type, int32_t gpus, int32_t sharers) {
    const Wire sockets = {0.4e9, 6e-3}; // NCCL has no other way between ranks on one GPU
    if (sharers > 1) {
        type->lanes = gpus;
        type->link = sockets;
        type->has_measured_link = false;
    }
}

// Free memory differs a little from one device to the next, which must not make each a type of its own.
static double settle_memory(const Survey *surveys, int32_t ranks, const DeviceType *type) {
    double least = type->memory;
    for (const Survey *other = surveys; other < surveys + ranks; other++)
        if (other->has_device && other->type.kind == type->kind && other->type.memory * 1.05 >= type->memory)
            least = fmin(least, other->type.memory);
    return least;
}

// The least share of any worker stands for all, for the same reason.
static double least_host_share(const Survey *surveys, int32_t workers, const Host *hosts) {
    double least = INFINITY;
    for (int32_t rank = 0; rank < workers; rank++) {
        const int32_t *sharers = hosts[surveys[rank].host].workers;
        least = fmin(least, surveys[rank].host_memory / (sharers[DEVICE_CPU] + sharers[DEVICE_CUDA]));
    }
    return fmax(0, least - RESERVED_BYTES);
}

Cluster survey_cluster(const Survey *surveys, int32_t ranks, const Job *job, const Placement *placement) {
    Host *hosts = NEW(Host, ranks);
    for (int32_t rank = 0; rank < ranks; rank++) {
        Host *host = &hosts[surveys[rank].host];
        CPU_OR(&host->cores, &host->cores, &surveys[rank].cores);
        host->workers[placement_device(placement, rank)] += rank < placement->workers;
    }
    const Survey *typical = surveys;
    while (typical->has_device && typical->type.kind != placement->pools[ROLE_TRAINER].device &&
           typical + 1 < surveys + ranks)
        typical++;
    typical = typical->has_device ? typical : surveys;
    double host_share = least_host_share(surveys, SMALLER(ranks, placement->workers), hosts);
    Cluster cluster = {0};
    for (int32_t rank = 0; rank < ranks; rank++) {
        const Survey *survey = surveys[rank].has_device ? &surveys[rank] : typical;
        const Host *host = &hosts[surveys[rank].host];
        DeviceType type = survey->type;
        int32_t devices = type.kind == DEVICE_CUDA ? LARGER(survey->gpus, 1) : 1,
                sharers = LARGER(CEIL_DIV(host->workers[type.kind], devices), 1);
        if (type.kind == DEVICE_CPU)
            share_cores(&type, survey, host, job->threads);
        else
            share_gpus(&type, devices, sharers);
        type.memory = floor(fmax(0, settle_memory(surveys, ranks, &type) / sharers - RESERVED_BYTES));
        type.host_memory = type.kind == DEVICE_CPU ? 0 : host_share;
        cluster_add(&cluster, &type, surveys[rank].host);
    }
    free(hosts);
    return cluster;
}
