#include "orchestrator/worker/roles.h"

#include "orchestrator/worker/sync.h"

#include <string.h>

static bool samples_with_trainer_weights(const Roles *roles) {
    const Shards *sampler = &roles->weights[ROLE_ROLLOUT], *trainer = &roles->weights[ROLE_TRAINER];
    int32_t tp = sampler->layout.tp;
    return roles_holds(roles, ROLE_TRAINER) && trainer->layout.tp == tp &&
           trainer->member % tp == sampler->member % tp;
}

static void place_model(Roles *roles, Role role, float *angles, Arena *arena) {
    const ModelSource *source = &roles->assets->source;
    const Pool *pool = &roles->placement->pools[role];
    Shards *weights = &roles->weights[role];
    *weights = shards_create(roles->device, &source->table, pool->layout, pool_member(pool, roles->rank),
                             roles->device->operand);
    if (role == ROLE_ROLLOUT && samples_with_trainer_weights(roles))
        memcpy(weights->data, roles->weights[ROLE_TRAINER].data,
               (size_t)source->table.count * sizeof *weights->data);
    else
        shards_place(weights, arena);
    bool is_exact = roles->job->numerics == JOB_NUMERICS_EXACT;
    roles->models[role] = (Model){roles->device,
                                  &source->config,
                                  weights,
                                  angles,
                                  .leaves = is_exact ? roles->placement->max_tp : pool->layout.tp,
                                  .peers = roles->groups.shards[role],
                                  .sums_freely = !is_exact};
}

static void place_lasting(Roles *roles, Arena *arena) {
    static const Role order[] = {ROLE_TRAINER, ROLE_ROLLOUT, ROLE_REFERENCE};
    float *angles = angles_place(&roles->assets->source.config, roles->plan.sampling.length, arena);
    for (size_t i = 0; i < LENGTH(order); i++)
        if (roles_holds(roles, order[i]))
            place_model(roles, order[i], angles, arena);
    if (roles_holds(roles, ROLE_TRAINER))
        roles->optimizer = optimizer_place(&roles->weights[ROLE_TRAINER], roles->groups.replicas,
                                           roles->groups.trainers, arena);
}

typedef struct {
    size_t lasting, sampling, rest; // each of the last two includes the first
} Footprint;

static Footprint place(Roles *roles, Arena arena) {
    const MemoryPlan *plan = &roles->plan;
    const Model *models = roles->models;
    int32_t length = plan->sampling.length, micro_tokens = roles->outline->micro_tokens;
    place_lasting(roles, &arena);
    Arena sampling = arena, scoring = arena, training = arena;
    if (roles_holds(roles, ROLE_ROLLOUT))
        roles->engine = engine_place(&models[ROLE_ROLLOUT], plan->sampling, &sampling);
    if (roles_holds(roles, ROLE_REFERENCE))
        roles->scorer = scorer_place(&models[ROLE_REFERENCE], micro_tokens, length, KEEP_NOTHING, &scoring);
    if (roles_holds(roles, ROLE_TRAINER))
        roles->trainer = trainer_place(&models[ROLE_TRAINER], &roles->optimizer, micro_tokens, length,
                                       plan->recompute, &training);
    size_t moving = arena.used + LARGER(sync_scratch_bytes(roles), (size_t)MODEL_LOAD_SCRATCH);
    return (Footprint){arena.used, sampling.used, LARGER(LARGER(scoring.used, training.used), moving)};
}

static void unplace(Roles *roles) {
    if (roles_holds(roles, ROLE_TRAINER))
        trainer_free(&roles->trainer);
    scorer_free(&roles->scorer);
    engine_free(&roles->engine);
    optimizer_free(&roles->optimizer);
    for (Role role = 0; role < ROLE_COUNT; role++)
        shards_free(&roles->weights[role]);
}

static Footprint dry_run(Roles *roles) {
    Footprint footprint = place(roles, (Arena){0});
    unplace(roles);
    return footprint;
}

// What this worker's share of a batch needs for no sample to wait.
static void widen_for(SchedulerLimits *limits, const Roles *roles, int64_t prompts, int32_t group) {
    const Job *job = roles->job;
    int64_t most = job->rollout.max_sequences;
    if (most == JOB_AUTO)
        most = roles->device->kind == DEVICE_CUDA ? 1024 : 256;
    // A replica that is faster than the others gets more than an even share.
    int64_t even = CEIL_DIV(prompts, roles->placement->pools[ROLE_ROLLOUT].layout.dp);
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

static SchedulerLimits wanted_limits(const Roles *roles) {
    const Job *job = roles->job;
    SchedulerLimits limits = {.length = roles->outline->longest_prompt + job->rollout.max_new_tokens,
                              .prefill_tokens = job->rollout.prefill_tokens,
                              .parks = job_has_turns(job)};
    limits.pages = scheduler_least_pages(limits.length);
    widen_for(&limits, roles, (1 + (int64_t)job->rollout.max_lag) * job->rollout.prompts, job->rollout.group);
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
    bool ok = true;
    for (Role role = 0; ok && role < ROLE_COUNT; role++) {
        bool is_checked = false;
        for (Role earlier = 0; earlier < role; earlier++)
            is_checked |= roles->weights[earlier].layout.tp == roles->weights[role].layout.tp;
        ok = !roles_holds(roles, role) || is_checked || model_is_batch_invariant(&roles->models[role], rows);
    }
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
    if (footprint.sampling > available && roles_holds(roles, ROLE_ROLLOUT) &&
        job->rollout.kv_tokens == JOB_AUTO) {
        size_t page_bytes = PAGE_TOKENS * activations_slot_bytes(&roles->models[ROLE_ROLLOUT]);
        int64_t excess = (int64_t)CEIL_DIV(footprint.sampling - available, page_bytes) + 1;
        plan->sampling.pages = (int32_t)LARGER(plan->sampling.pages - excess, least_pages);
    }
    footprint = dry_run(roles);
    plan->lasting_bytes = footprint.lasting;
    plan->total_bytes = LARGER(footprint.sampling, footprint.rest);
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

// The shards of a sampler each run its scheduler, which decides alike given the same pages.
static void agree_on_pages(Roles *roles) {
    Group *shards = roles->groups.shards[ROLE_ROLLOUT];
    int32_t *pages = &roles->plan.sampling.pages, *all = NEW(int32_t, shards->size);
    shards->ops->share(shards, all, pages, sizeof *pages);
    for (int32_t i = 0; i < shards->size; i++)
        *pages = SMALLER(*pages, all[i]);
    free(all);
}

bool roles_allocate(Roles *roles, Error *error) {
    Device *device = roles->device;
    if (roles_holds(roles, ROLE_ROLLOUT))
        agree_on_pages(roles);
    roles->memory = device->ops->allocate(device, roles->plan.total_bytes);
    if (!roles->memory)
        return error_set(error, "cannot allocate %.1f GiB on %s", gib(roles->plan.total_bytes), device->name);
    // Tests turn this on: whatever reads memory that it did not write then meets NaN.
    if (getenv("BATON_POISON"))
        device->ops->fill(device, roles->memory, 0xff, roles->plan.total_bytes);
    place(roles, (Arena){.base = roles->memory, .capacity = roles->plan.total_bytes});
    Role any = 0; // they all share the angles
    while (!roles_holds(roles, any))
        any++;
    angles_upload(&roles->models[any], roles->plan.sampling.length);
    return true;
}

void roles_load_frozen(Roles *roles) {
    if (roles_holds(roles, ROLE_REFERENCE))
        model_source_load(&roles->assets->source, &roles->weights[ROLE_REFERENCE], roles->job->seed,
                          roles_scratch(roles));
}

int32_t roles_state(Roles *roles, Role role, Shards *sets[MAX_STATE_SETS]) {
    if (role == ROLE_ROLLOUT) // the sync fills it
        return 0;
    if (role != ROLE_TRAINER) {
        sets[0] = &roles->weights[role];
        return 1;
    }
    sets[0] = &roles->optimizer.master;
    sets[1] = &roles->optimizer.first_moment;
    sets[2] = &roles->optimizer.second_moment;
    return 3;
}

void roles_free(Roles *roles) {
    if (roles->sync)
        plan_free(roles->sync);
    roles->sync = NULL;
    if (!roles->memory)
        return;
    unplace(roles);
    roles->device->ops->release(roles->device, roles->memory);
    roles->memory = NULL;
}
