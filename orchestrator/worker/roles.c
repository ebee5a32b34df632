#include "orchestrator/worker/roles.h"

static bool has_reference(const Roles *roles) {
    return roles->job->algorithm.kl != 0;
}

static Model place_model(const Roles *roles, Shards *weights, Arena *arena) {
    const ModelSource *source = &roles->assets->source;
    Layout layout = {.tp = 1, .dp = roles->group->size};
    *weights =
        shards_create(roles->device, &source->table, layout, roles->group->member, roles->device->operand);
    shards_place(weights, arena);
    return (Model){roles->device, &source->config, weights, roles->angles};
}

typedef struct {
    size_t lasting, sampling, rest; // each of the last two includes the first
} Footprint;

static Footprint place(Roles *roles, Arena arena) {
    const MemoryPlan *plan = &roles->plan;
    int32_t length = plan->sampling.length, micro_tokens = roles->outline->micro_tokens;
    roles->angles = angles_place(&roles->assets->source.config, length, &arena);
    roles->policy = place_model(roles, &roles->weights, &arena);
    if (has_reference(roles))
        roles->reference = place_model(roles, &roles->reference_weights, &arena);
    roles->optimizer = optimizer_place(&roles->weights, roles->group, &arena);

    Arena sampling = arena, scoring = arena, training = arena;
    roles->engine = engine_place(&roles->policy, plan->sampling, &sampling);
    if (has_reference(roles))
        roles->scorer = scorer_place(&roles->reference, micro_tokens, length, KEEP_NOTHING, &scoring);
    roles->trainer =
        trainer_place(&roles->policy, &roles->optimizer, micro_tokens, length, plan->recompute, &training);
    size_t loading = arena.used + MODEL_LOAD_SCRATCH;
    return (Footprint){arena.used, sampling.used, LARGER(LARGER(scoring.used, training.used), loading)};
}

static void unplace(Roles *roles) {
    trainer_free(&roles->trainer);
    scorer_free(&roles->scorer);
    engine_free(&roles->engine);
    optimizer_free(&roles->optimizer);
    shards_free(&roles->reference_weights);
    shards_free(&roles->weights);
}

static Footprint dry_run(Roles *roles) {
    Footprint footprint = place(roles, (Arena){0});
    unplace(roles);
    return footprint;
}

// What this worker's share of a batch needs for no sample to wait.
static void widen_for(SchedulerLimits *limits, const Roles *roles, int32_t prompts, int32_t group) {
    const Job *job = roles->job;
    int64_t most = job->rollout.max_sequences;
    if (most == JOB_AUTO)
        most = roles->device->kind == DEVICE_CUDA ? 1024 : 256;
    int64_t groups = CEIL_DIV(prompts, roles->outline->workers), sequences = SMALLER(groups * group, most);
    int64_t prefixes = SMALLER(groups, sequences);
    // The extra page of each sample is the scheduler's headroom.
    int64_t pages = prefixes * CEIL_DIV(roles->outline->longest_prompt, PAGE_TOKENS) +
                    sequences * (CEIL_DIV(job->rollout.max_new_tokens, PAGE_TOKENS) + 1);
    limits->sequences = (int32_t)LARGER(limits->sequences, sequences);
    limits->pages = (int32_t)SMALLER(LARGER(limits->pages, pages), INT32_MAX / PAGE_TOKENS - 1);
}

static SchedulerLimits wanted_limits(const Roles *roles) {
    const Job *job = roles->job;
    SchedulerLimits limits = {.length = roles->outline->longest_prompt + job->rollout.max_new_tokens,
                              .prefill_tokens = job->rollout.prefill_tokens};
    limits.pages = scheduler_least_pages(limits.length);
    widen_for(&limits, roles, job->rollout.prompts, job->rollout.group);
    widen_for(&limits, roles, roles->outline->eval_prompts, job->eval.samples);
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
    place(roles, (Arena){0});
    int32_t rows = LARGER(roles->outline->micro_tokens, roles->engine.activations.limits.rows);
    bool ok = model_is_batch_invariant(&roles->policy, rows);
    unplace(roles);
    return ok || error_set(error,
                           "%s, on %s, gives a row different results in different batches, so exact numerics "
                           "cannot hold: use another version, or set `numerics: fast`",
                           roles->device->libraries, roles->device->name);
}

bool roles_plan(Roles *roles, size_t available, Error *error) {
    const Job *job = roles->job;
    MemoryPlan *plan = &roles->plan;
    *plan = (MemoryPlan){wanted_limits(roles), .recompute = job->trainer.recompute == 1};
    int32_t least_pages = scheduler_least_pages(plan->sampling.length);
    if (plan->sampling.pages < least_pages)
        return error_set(error,
                         "rollout.kv_tokens is %d, but the longest prompt with its completion needs %d",
                         job->rollout.kv_tokens, least_pages * PAGE_TOKENS);

    Footprint footprint = dry_run(roles);
    if (footprint.rest > available && job->trainer.recompute == JOB_AUTO)
        plan->recompute = true;
    if (footprint.sampling > available && job->rollout.kv_tokens == JOB_AUTO) {
        size_t page_bytes = PAGE_TOKENS * activations_slot_bytes(&roles->policy);
        int64_t excess = (int64_t)CEIL_DIV(footprint.sampling - available, page_bytes) + 1;
        plan->sampling.pages = (int32_t)LARGER(plan->sampling.pages - excess, least_pages);
    }
    footprint = dry_run(roles);
    plan->lasting_bytes = footprint.lasting;
    plan->total_bytes = LARGER(footprint.sampling, footprint.rest);
    if (plan->total_bytes > available)
        return error_set(
            error,
            "the model is too large: each worker needs %.1f GiB (%.1f for weights and optimizer "
            "state, and %.1f to work in), and has %.1f GiB on %s. More workers, `algorithm.kl: 0` "
            "or a lower trainer.micro_tokens need less",
            gib(plan->total_bytes), gib(footprint.lasting), gib(plan->total_bytes - footprint.lasting),
            gib(available), roles->device->name);
    return check_invariance(roles, error);
}

static void *load_scratch(const Roles *roles) {
    return roles->memory + roles->plan.lasting_bytes;
}

bool roles_allocate(Roles *roles, Error *error) {
    Device *device = roles->device;
    roles->memory = device->ops->allocate(device, roles->plan.total_bytes);
    if (!roles->memory)
        return error_set(error, "cannot allocate %.1f GiB on %s", gib(roles->plan.total_bytes), device->name);
    // Tests turn this on: whatever reads memory that it did not write then meets NaN.
    if (getenv("BATON_POISON"))
        device->ops->fill(device, roles->memory, 0xff, roles->plan.total_bytes);
    place(roles, (Arena){.base = roles->memory, .capacity = roles->plan.total_bytes});
    angles_upload(&roles->policy, roles->plan.sampling.length);
    if (has_reference(roles))
        model_source_load(&roles->assets->source, &roles->reference_weights, roles->job->seed,
                          load_scratch(roles));
    return true;
}

void roles_load_policy(Roles *roles) {
    model_source_load(&roles->assets->source, &roles->optimizer.master, roles->job->seed,
                      load_scratch(roles));
    optimizer_reset(&roles->optimizer);
    optimizer_publish(&roles->optimizer);
}

void roles_free(Roles *roles) {
    if (!roles->memory)
        return;
    unplace(roles);
    roles->device->ops->release(roles->device, roles->memory);
    roles->memory = NULL;
}
