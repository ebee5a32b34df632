#include "orchestrator/controller/reporting/gpu_meter.h"

#include "orchestrator/controller/reporting/metric.h"

#include <math.h>
#include <string.h>

static int32_t find_gpu(GpuMeter *meter, const GpuReading *reading) {
    for (size_t i = 0; i < meter->gpus.count; i++)
        if (strcmp(meter->gpus.items[i].last.uuid, reading->uuid) == 0)
            return (int32_t)i + 1;
    PUSH(&meter->gpus, (MeteredGpu){*reading, .most_bytes = NAN});
    return (int32_t)meter->gpus.count;
}

static void add_reading(MeteredGpu *gpu, const GpuReading *reading) {
    // The counter is the GPU's, so a reading of a rank that shares it may be older than the last.
    double before = gpu->last.joules, now = fmax(reading->joules, before);
    gpu->joules += isnan(before) ? 0 : now - before;
    gpu->last = *reading;
    gpu->last.joules = now;
    gpu->most_bytes = fmax(gpu->most_bytes, reading->used_bytes);
    if (!isnan(reading->watts)) {
        gpu->watts_sum += reading->watts;
        gpu->watts_samples++;
    }
}

static bool hear_heartbeat(void *context, Message *heartbeat) {
    GpuMeter *meter = context;
    const GpuReading *reading = &meter->workers->workers[heartbeat->from.rank].gpu;
    int32_t *number = &meter->gpu_of_rank[heartbeat->from.rank];
    if (!reading->uuid[0])
        *number = 0;
    else if (!*number || strcmp(meter->gpus.items[*number - 1].last.uuid, reading->uuid) != 0)
        *number = find_gpu(meter, reading);
    if (*number)
        add_reading(&meter->gpus.items[*number - 1], reading);
    return false; // others may listen too
}

void gpu_meter_open(GpuMeter *meter, Workers *workers) {
    *meter = (GpuMeter){workers, .gpu_of_rank = NEW(int32_t, workers->ranks)};
    workers_listen(workers, (Listener){MESSAGE_HEARTBEAT, hear_heartbeat, meter});
}

void gpu_meter_close(GpuMeter *meter) {
    free(meter->gpus.items);
    free(meter->gpu_of_rank);
}

// NaN is a figure that no GPU has given.
static double plus(double sum, double value) {
    return isnan(sum) ? value : isnan(value) ? sum : sum + value;
}

void gpu_meter_add_metrics(GpuMeter *meter, json_t *metrics) {
    if (meter->gpus.count == 0)
        return;
    bool *is_used = NEW(bool, meter->gpus.count + 1);
    for (int32_t rank = 0; rank < meter->workers->ranks; rank++)
        is_used[meter->gpu_of_rank[rank]] = true;
    double joules = NAN, watts = NAN, bytes = NAN;
    for (size_t i = 0; i < meter->gpus.count; i++) {
        MeteredGpu *gpu = &meter->gpus.items[i];
        joules = plus(joules, isnan(gpu->last.joules) ? NAN : gpu->joules);
        if (is_used[i + 1]) {
            watts =
                plus(watts, gpu->watts_samples > 0 ? gpu->watts_sum / gpu->watts_samples : gpu->last.watts);
            bytes = fmax(bytes, isnan(gpu->most_bytes) ? gpu->last.used_bytes : gpu->most_bytes);
        } else {
            gpu->last.joules = NAN; // what it uses from now on is not this job's
        }
        *gpu = (MeteredGpu){gpu->last, .most_bytes = NAN};
    }
    free(is_used);
    json_object_set_new(metrics, "gpu/memory_bytes",
                        isnan(bytes) ? json_null() : json_integer(llround(bytes)));
    metric_set(metrics, "gpu/power_watts", watts);
    metric_set(metrics, "gpu/energy_joules", joules);
}
