// Fits a worker's roles into the memory there is, by dry runs of the code that places them.
#include "orchestrator/worker/roles.h"

static Footprint dry_run(Roles *roles) {
    Footprint footprint = roles_place(roles, (Arena){0});
    roles_unplace(roles);
    return footprint;
}

// What this worker's share of a batch needs for no sample to wait.
static void widen_for(SchedulerLimits *limits, const Roles *roles, Role role, int64_t prompts,
                      int32_t group) {
    const Job *job = roles->job;
    int64_t most = job->rollout.max_sequences;
    if (most == JOB_AUTO)
        most = roles->device->kind == DEVICE_CUDA ? 1024 : 256;
    // A replica that is faster than the others gets more than an even share.
    int64_t even = CEIL_DIV(prompts, roles->placement->pools[role].layout.dp);
    int64_t groups = SMALLER(2 * even, prompts), sequences = SMALLER(groups * group, most);
    // Samples that wait for tools hold pages, but no place in the batch.
    int64_t holders = limits->parks ? SMALLER(groups * group, 4 * most) : sequences;
    int64_t prefixes = roles->outline->has_observations ? holders : SMALLER(groups, holders);
    // The extra page of each sample is the scheduler's headroom.
    int64_t pages = prefixes * CEIL_DIV(roles->outline->longest_prompt, PAGE_TOKENS) +
                    holders * (CEIL_DIV(job->rollout.max_new_tokens, PAGE_TOKENS) + 1);
    limits->sequences = (int32_t)LARGER(limits->sequences, sequences);
    limits->pages = (int32_t)SMALLER(LARGER(limits->pages, pages), INT32_MAX / PAGE_TOKENS - 1);
}

static SchedulerLimits wanted_limits(const Roles *roles, Role role) {
    const Job *job = roles->job;
    SchedulerLimits limits = {.length = outline_length(roles->outline, job, role),
                              .prefill_tokens = job->rollout.prefill_tokens,
                              .parks = job_has_turns(job)};
    limits.pages = scheduler_least_pages(limits.length);
    if (role == ROLE_ROLLOUT) {
        widen_for(&limits, roles, role, (1 + (int64_t)job->rollout.max_lag) * job->rollout.prompts,
                  job->rollout.group);
        widen_for(&limits, roles, role, roles->outline->eval_prompts, job->eval.samples);
    } else if (roles_samples(roles, role)) {
        widen_for(&limits, roles, role, job->rollout.prompts, job->teacher.gate_samples);
    }
    if (job->rollout.kv_tokens != JOB_AUTO)
        limits.pages = job->rollout.kv_tokens / PAGE_TOKENS;
    if (limits.prefill_tokens == JOB_AUTO)
        limits.prefill_tokens = roles->device->kind == DEVICE_CUDA ? 8192 : 1024;
    return limits;
}

static double gib(size_t bytes) {
    return (double)bytes / (1 << 30);
}

static bool check_invariance(Roles *roles, Error *error) {
    if (roles->job->numerics != JOB_NUMERICS_EXACT)
        return true;
    roles_place(roles, (Arena){0});
    bool ok = true;
    for (Role role = 0; ok && role < ROLE_COUNT; role++) {
        const Model *model = &roles->models[role];
        bool is_checked = !roles_holds(roles, role);
        for (Role earlier = 0; !is_checked && earlier < role; earlier++)
            is_checked = roles_holds(roles, earlier) && roles->models[earlier].config == model->config &&
                         model_shards(&roles->models[earlier]) == model_shards(model);
        int32_t sampled = roles_engine(roles, role)->activations.limits.rows;
        ok = is_checked ||
             model_is_batch_invariant(model, LARGER(outline_micro_tokens(roles->outline, role), sampled));
    }
    roles_unplace(roles);
    return ok || error_set(error,
                           "%s, on %s, gives a row different results in different batches, so exact numerics "
                           "cannot hold: use another version, or set `numerics: fast`",
                           roles->device->libraries, roles->device->name);
}

// Gives up KV pages until the sampler fits, or has only what one sample needs.
static void fit_pages(Roles *roles, Role role, size_t wanted, size_t available) {
    if (wanted <= available || !roles_samples(roles, role) || roles->job->rollout.kv_tokens != JOB_AUTO)
        return;
    SchedulerLimits *limits = roles_limits(roles, role);
    size_t page_bytes = PAGE_TOKENS * activations_slot_bytes(&roles->models[role]);
    int64_t excess = (int64_t)CEIL_DIV(wanted - available, page_bytes) + 1;
    limits->pages = (int32_t)LARGER(limits->pages - excess, scheduler_least_pages(limits->length));
}

bool roles_plan(Roles *roles, size_t available, Error *error) {
    const Job *job = roles->job;
    MemoryPlan *plan = &roles->plan;
    *plan = (MemoryPlan){wanted_limits(roles, ROLE_ROLLOUT), wanted_limits(roles, ROLE_TEACHER),
                         .recompute = job->trainer.recompute == 1};
    int32_t least_pages = scheduler_least_pages(plan->sampling.length);
    if (plan->sampling.pages < least_pages)
        return error_set(error,
                         "rollout.kv_tokens is %d, but the longest prompt with its completion needs %d",
                         job->rollout.kv_tokens, least_pages * PAGE_TOKENS);

    Footprint footprint = dry_run(roles);
    if (footprint.rest > available && job->trainer.recompute == JOB_AUTO)
        plan->recompute = true;
    fit_pages(roles, ROLE_ROLLOUT, footprint.sampling, available);
    fit_pages(roles, ROLE_TEACHER, footprint.teaching, available);
    footprint = dry_run(roles);
    plan->model_bytes = footprint.models;
    plan->lasting_bytes = footprint.lasting;
    plan->total_bytes = LARGER(LARGER(footprint.sampling, footprint.teaching), footprint.rest);
    if (plan->total_bytes > available)
        return error_set(error,
                         "the model is too large: each worker needs %.1f GiB (%.1f for weights and optimizer "
                         "state, and %.1f to work in), and has %.1f GiB on %s. More workers, a higher "
                         "trainer.tp, `algorithm.kl: 0` "
                         "or a lower trainer.micro_tokens need less",
                         gib(plan->total_bytes), gib(footprint.lasting),
                         gib(plan->total_bytes - footprint.lasting), gib(available), roles->device->name);
    return check_invariance(roles, error);
}
