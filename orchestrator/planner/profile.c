#include "orchestrator/planner/profile.h"

#include "base/integers.h"
#include "kernels/leaves.h"
#include "orchestrator/data/prompts.h"
#include "reshard/executor.h"

#include <math.h>

// Two dry runs, with one replica and with two, give the part that replicas divide.
static DeviceBytes bytes_of(size_t with_one, size_t with_two) {
    double divided = 2 * ((double)with_one - (double)with_two);
    return (DeviceBytes){(double)with_one - divided, divided};
}

static size_t working_bytes(MemoryPlan plan) {
    return plan.total_bytes - plan.lasting_bytes;
}

// With one replica and with two.
static bool probe_replicas(MemoryPlan plans[2], PlannerInput input, Role role, Mesh mesh, Error *error) {
    if (!dry_run_alone(&plans[0], input, role, mesh, error))
        return false;
    plans[1] = plans[0];
    mesh.dp = 2;
    return !role_is_trained(role) || dry_run_alone(&plans[1], input, role, mesh, error);
}

static bool probe_passes(ReplicaSize *size, PlannerInput input, Role role, Error *error) {
    Job job = *input.job;
    bool may_offload = job_role_offload(&job, role) != 0 && input.plain->pools[role].device != DEVICE_CPU;
    input.job = &job;
    MemoryPlan fast[2], lean[2];
    job.trainer.offload = job.reference.offload = 0;
    if (!probe_replicas(fast, input, role, size->mesh, error))
        return false;
    job.trainer.offload = job.reference.offload = may_offload;
    if (job.trainer.recompute == JOB_AUTO)
        job.trainer.recompute = JOB_ALL_LAYERS;
    if (job_role_samples(&job, role) > 0 && job.rollout.kv_tokens == JOB_AUTO)
        job.rollout.kv_tokens = scheduler_least_pages(fast[0].limits[role].length) * PAGE_TOKENS;
    if (!probe_replicas(lean, input, role, size->mesh, error))
        return false;
    size->lasting = bytes_of(fast[0].lasting_bytes, fast[1].lasting_bytes);
    size->movable = bytes_of(lean[0].host_bytes, lean[1].host_bytes);
    size->lean = size->working = bytes_of(working_bytes(fast[0]), working_bytes(fast[1]));
    if (role_table[role].kind == KIND_LEARNER || job_role_samples(&job, role) > 0)
        size->lean = bytes_of(working_bytes(lean[0]), working_bytes(lean[1]));
    return true;
}

static bool probe_sampler(ReplicaSize *size, Problem *problem, PlannerInput input, Error *error) {
    Job job = *input.job;
    input.job = &job;
    Mesh mesh = size->mesh;
    MemoryPlan wanted, fewest_pages, one_sequence;
    if (!dry_run_alone(&wanted, input, ROLE_ROLLOUT, mesh, error))
        return false;
    if (job.rollout.kv_tokens == JOB_AUTO)
        job.rollout.kv_tokens = scheduler_least_pages(wanted.limits[ROLE_ROLLOUT].length) * PAGE_TOKENS;
    if (!dry_run_alone(&fewest_pages, input, ROLE_ROLLOUT, mesh, error))
        return false;
    job.rollout.max_sequences = 1;
    if (!dry_run_alone(&one_sequence, input, ROLE_ROLLOUT, mesh, error))
        return false;
    int32_t sequences = problem->most_sequences = wanted.limits[ROLE_ROLLOUT].sequences;
    problem->least_kv_tokens = job.rollout.kv_tokens;
    size->lasting.fixed = (double)wanted.lasting_bytes;
    size->sequence_bytes =
        (double)(fewest_pages.total_bytes - one_sequence.total_bytes) / LARGER(sequences - 1, 1);
    size->kv_bytes = (double)(wanted.total_bytes - fewest_pages.total_bytes) / sequences;
    size->lean.fixed = size->working.fixed = (double)working_bytes(one_sequence) - size->sequence_bytes;
    return true;
}

RoleProfile role_profile(PlannerInput input, Role role) {
    const Job *job = input.job;
    const ModelSource *source = assets_source(input.assets, role);
    bool has_adapters = job->lora.rank > 0 && role_is_policy(role);
    return (RoleProfile){
        &source->config,
        &source->table,
        .adapters = has_adapters ? &source->adapters : NULL,
        .recomputed = fmin(1, fmax(0, job->trainer.recompute) / fmax(1, most_recomputed(&source->config))),
        .must_offload = job_role_offload(job, role) == 1,
        .has_byte_moments = job->trainer.moments == MOMENTS_8BIT,
        .scores_first = role_table[role].model == MODEL_VALUE,
        .gate_samples = role_table[role].kind == KIND_SCORER ? job_role_samples(job, role) : 0,
        .is_idle = role == ROLE_ROLLOUT && job->algorithm.name == ALGORITHM_SFT};
}

Workload workload_of(PlannerInput input, Lengths lengths) {
    const Job *job = input.job;
    return (Workload){job->rollout.prompts,
                      job->rollout.group,
                      input.sizes->micro_tokens,
                      job->trainer.updates,
                      job->trainer.epochs,
                      lengths,
                      .env_workers = LARGER(input.sizes->env_workers, 1),
                      .overlaps = job->rollout.max_lag > 0};
}

static bool add_role(Problem *problem, PlannerInput input, Role role, Error *error) {
    const Job *job = input.job;
    const Pool *pool = &input.plain->pools[role];
    RoleProfile *profile = &problem->roles[role];
    *profile = role_profile(input, role);
    profile->keeps_size = job_role_tp(job, role) != JOB_AUTO;
    if (role == ROLE_ROLLOUT || (role != ROLE_TRAINER && !input.assets->of_role[role] && job->lora.rank > 0))
        problem->sharing.borrowers |= 1U << role;
    int32_t cap = SMALLER(placement_tp_cap(job, profile->config), input.plain->workers);
    for (int32_t tp = 1; tp <= MAX_LEAVES; tp++) {
        if (!placement_allows_tp(profile->config, tp) || (tp > cap && tp != pool->mesh.tp))
            continue;
        ReplicaSize *size = &profile->sizes[profile->size_count++];
        size->mesh = (Mesh){.tp = tp, .dp = 1};
        if (!(role == ROLE_ROLLOUT ? probe_sampler(size, problem, input, error)
                                   : probe_passes(size, input, role, error)))
            return false;
    }
    return true;
}

bool problem_make(Problem *problem, PlannerInput input, const Cluster *cluster, Lengths lengths,
                  Error *error) {
    const Job *job = input.job;
    const JobSizes *sizes = input.sizes;
    *problem =
        (Problem){.keeps_ranks = job->placement.kind != JOB_PLACEMENT_AUTO,
                  .keeps_order = job->placement.kind == JOB_PLACEMENT_POOLS,
                  .work = workload_of(input, lengths),
                  .sharing.lenders = 1U << ROLE_TRAINER | 1U << ROLE_ROLLOUT,
                  .queued_groups = fmax((1.0 + job->rollout.max_lag) * job->rollout.prompts,
                                        (double)sizes->eval_prompts * job->eval.samples / job->rollout.group),
                  .grows_kv = job->rollout.kv_tokens == JOB_AUTO,
                  .sync_bytes = (double)reshard_scratch_bytes((size_t)job->sync.bucket_mb << 20),
                  .uses_nccl = true};
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (input.plain->pools[role].count > 0 && !add_role(problem, input, role, error))
            return false;
    problem->cluster = cluster_clone(cluster);
    problem->plain = placement_clone(input.plain);
    return true;
}

Lengths lengths_at_most(const Job *job, double mean_prompt) {
    double limit = job->rollout.max_new_tokens;
    return (Lengths){mean_prompt, limit, limit * limit, limit};
}

double mean_prompt_length(const Prompts *prompts) {
    int32_t count = SMALLER(prompts->job->rollout.prompts, 32);
    double tokens = 0;
    for (int32_t position = 0; position < count; position++) {
        Prompt prompt = prompts_at(prompts, position);
        tokens += (double)prompt.ids.count;
        prompt_free(&prompt);
    }
    return tokens / count;
}
