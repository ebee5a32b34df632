#include "orchestrator/planner/job_plan.h"

#include "base/integers.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/planner/catalogue.h"

// For a pool that is on the CPU in a job of GPUs, where nothing more is known.
static DeviceType any_cpu(int32_t threads) {
    DeviceType type = catalogue_cpu(threads);
    type.memory = (double)host_memory_available();
    return type;
}

// Each rank takes the file's next device of its kind.
static Cluster deal_devices(const Cluster *described, const Placement *placement, int32_t ranks) {
    Cluster cluster = {0};
    int32_t size = (int32_t)described->ranks.count, next[2] = {0}, hosts[2] = {0}, last_host[2] = {-1, -1};
    bool has_kind[2] = {cluster_count(described, DEVICE_CPU) > 0, cluster_count(described, DEVICE_CUDA) > 0};
    for (int32_t rank = 0; rank < ranks; rank++) {
        DeviceKind kind = placement_device(placement, rank);
        if (!has_kind[kind]) {
            DeviceType type = any_cpu(8);
            cluster_add(&cluster, &type, rank);
            continue;
        }
        while (cluster_type(described, next[kind] % size)->kind != kind)
            next[kind]++;
        int32_t device = next[kind] % size,
                host = next[kind]++ / size * size + cluster_host(described, device);
        hosts[kind] = host == last_host[kind] ? hosts[kind] : rank;
        last_host[kind] = host;
        cluster_add(&cluster, cluster_type(described, device), hosts[kind]);
    }
    return cluster;
}

// Up to the ranks that the job would launch, they share this host. Any more are on hosts like it.
static Cluster cluster_here(const Assumptions *assumptions, const Job *job, const Placement *placement,
                            int32_t ranks, int32_t per_host) {
    Survey *surveys = NEW(Survey, ranks);
    for (int32_t rank = 0; rank < ranks; rank++) {
        surveys[rank] = assumptions->surveys.items[(size_t)rank % assumptions->surveys.count];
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

static Lengths expected_lengths(const Assumptions *assumptions, const Job *job) {
    if (assumptions->mean_length == 0)
        return lengths_at_most(job, assumptions->mean_prompt);
    return lengths_typical(assumptions->mean_prompt, assumptions->mean_length, job->rollout.max_new_tokens,
                           job->rollout.prompts * job->rollout.group);
}

bool job_plan_make(JobPlan *plan, const Job *job, const Assumptions *assumptions, int32_t ranks,
                   double within, Error *error) {
    *plan = (JobPlan){*job};
    job = &plan->job;
    Prompts train = *assumptions->train;
    train.job = job;
    if (!placement_make(&plan->plain, job, assets_configs(assumptions->assets), assumptions->device, ranks,
                        error))
        return false;
    DeviceKind device = plan->plain.pools[ROLE_TRAINER].device;
    if (!job_sizes_make(&plan->sizes, &train, assumptions->eval, device, ranks, error))
        return false;
    Cluster cluster = assumptions->described.ranks.count > 0
                          ? deal_devices(&assumptions->described, &plan->plain, ranks)
                          : cluster_here(assumptions, job, &plan->plain, ranks,
                                         assumptions_ranks(assumptions, assumptions->train->job));
    PlannerInput input = {job, assumptions->assets, &plan->sizes, &plan->plain};
    bool ok = problem_make(&plan->problem, input, &cluster, expected_lengths(assumptions, job), error);
    cluster_free(&cluster);
    plan->problem.work.env_seconds = assumptions->env_seconds;
    if (ok)
        plan->choice = choice_make(input, &plan->problem, within);
    return ok;
}

void job_plan_free(JobPlan *plan) {
    proposals_free(&plan->choice.proposals);
    problem_free(&plan->problem);
    placement_free(&plan->plain);
}
