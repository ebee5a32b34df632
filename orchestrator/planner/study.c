#include "orchestrator/planner/study.h"

#include "base/integers.h"
#include "kernels/cpu/host_memory.h"
#include "reshard/planner/catalogue.h"

static int32_t count_of_kind(const Cluster *cluster, DeviceKind kind) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < (int32_t)cluster->seats.count; rank++)
        count += cluster_type(cluster, rank)->kind == kind;
    return count;
}

int32_t premises_ranks(const Premises *premises, const Job *job) {
    if (premises->described.seats.count == 0)
        return job->max_workers != JOB_AUTO
                   ? job->max_workers
                   : LARGER((int32_t)premises->surveys.count, placement_least_ranks(job));
    int32_t ranks = count_of_kind(&premises->described, premises->device);
    const JobPlacement *placement = &job->placement;
    for (const JobPool *pool = placement->pools; pool < placement->pools + placement->count; pool++)
        ranks += pool->device == JOB_DEVICE_CPU && premises->device != DEVICE_CPU ? pool->ranks.count : 0;
    return job->max_workers != JOB_AUTO ? SMALLER(ranks, job->max_workers) : ranks;
}

// For a pool that is on the CPU in a job of GPUs, where nothing more is known.
static DeviceType any_cpu(int32_t threads) {
    DeviceType type = catalogue_cpu(threads);
    type.memory = (double)host_memory_available();
    return type;
}

// Each rank takes the file's next device of its kind.
static Cluster deal_devices(const Cluster *described, const Placement *placement, int32_t ranks) {
    Cluster cluster = {0};
    int32_t size = (int32_t)described->seats.count, next[2] = {0}, hosts[2] = {0}, last_host[2] = {-1, -1};
    bool has_kind[2] = {count_of_kind(described, DEVICE_CPU) > 0, count_of_kind(described, DEVICE_CUDA) > 0};
    for (int32_t rank = 0; rank < ranks; rank++) {
        DeviceKind kind = placement_device(placement, rank);
        if (!has_kind[kind]) {
            DeviceType type = any_cpu(8);
            cluster_add(&cluster, &type, rank);
            continue;
        }
        while (cluster_type(described, next[kind] % size)->kind != kind)
            next[kind]++;
        int32_t seat = next[kind] % size, host = next[kind]++ / size * size + cluster_host(described, seat);
        hosts[kind] = host == last_host[kind] ? hosts[kind] : rank;
        last_host[kind] = host;
        cluster_add(&cluster, cluster_type(described, seat), hosts[kind]);
    }
    return cluster;
}

// Up to the ranks that the job would launch, they share this host. Any more are on hosts like it.
static Cluster cluster_here(const Premises *premises, const Job *job, const Placement *placement,
                            int32_t ranks, int32_t per_host) {
    Survey *surveys = NEW(Survey, ranks);
    for (int32_t rank = 0; rank < ranks; rank++) {
        surveys[rank] = premises->surveys.items[(size_t)rank % premises->surveys.count];
        surveys[rank].host = rank - rank % per_host;
        if (placement_device(placement, rank) != surveys[rank].type.kind) {
            surveys[rank].type = any_cpu(1);
            surveys[rank].gpus = 0;
        }
    }
    Cluster cluster = survey_cluster(surveys, ranks, job, placement);
    free(surveys);
    return cluster;
}

static Lengths expected_lengths(const Premises *premises, const Job *job) {
    if (premises->mean_length == 0)
        return lengths_at_most(job, premises->mean_prompt);
    return lengths_typical(premises->mean_prompt, premises->mean_length, job->rollout.max_new_tokens,
                           job->rollout.prompts * job->rollout.group);
}

bool study_make(Study *study, const Job *job, const Premises *premises, int32_t ranks, double within,
                Error *error) {
    *study = (Study){*job};
    job = &study->job;
    Prompts train = premises->train;
    train.job = job;
    if (!placement_make(&study->plain, job, assets_configs(premises->assets), premises->device, ranks, error))
        return false;
    DeviceKind device = study->plain.pools[ROLE_TRAINER].device;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (job_needs_role(job, role) &&
            !assets_check_device(premises->assets, role, study->plain.pools[role].device, error))
            return false;
    if (!outline_make(&study->outline, &train, &premises->eval, device, ranks, error))
        return false;
    Cluster cluster = premises->described.seats.count > 0
                          ? deal_devices(&premises->described, &study->plain, ranks)
                          : cluster_here(premises, job, &study->plain, ranks,
                                         premises_ranks(premises, premises->train.job));
    Brief brief = {job, premises->assets, &study->outline, &study->plain};
    bool ok = problem_make(&study->problem, brief, &cluster, expected_lengths(premises, job), error);
    cluster_free(&cluster);
    study->problem.work.env_seconds = premises->env_seconds;
    if (ok)
        study->choice = choice_make(brief, &study->problem, within);
    return ok;
}

void study_free(Study *study) {
    choice_free(&study->choice);
    problem_free(&study->problem);
    placement_free(&study->plain);
}
