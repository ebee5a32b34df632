#include "orchestrator/worker/roles.h"

#include "base/random.h"
#include "orchestrator/worker/sync.h"

#include <string.h>

static bool samples_with_trainer_weights(const Roles *roles) {
    const Shards *sampler = &roles->weights[ROLE_ROLLOUT], *trainer = &roles->weights[ROLE_TRAINER];
    int32_t tp = sampler->layout.tp;
    return roles_holds(roles, ROLE_TRAINER) && trainer->layout.tp == tp &&
           trainer->member % tp == sampler->member % tp;
}

static void place_model(Roles *roles, Role role, float *policy_angles, Arena *arena) {
    const ModelSource *source = assets_source(roles->assets, role);
    const Pool *pool = &roles->placement->pools[role];
    Shards *weights = &roles->weights[role];
    *weights = shards_create(roles->device, &source->table, pool->layout, pool_member(pool, roles->rank),
                             roles->device->operand);
    if (role == ROLE_ROLLOUT && samples_with_trainer_weights(roles))
        memcpy(weights->data, roles->weights[ROLE_TRAINER].data,
               (size_t)source->table.count * sizeof *weights->data);
    else
        shards_place(weights, arena);
    float *angles =
        source == &roles->assets->source
            ? policy_angles
            : angles_place(&source->config, outline_length(roles->outline, roles->job, role), arena);
    bool is_exact = roles->job->numerics == JOB_NUMERICS_EXACT;
    roles->models[role] =
        (Model){roles->device,
                &source->config,
                weights,
                angles,
                .leaves = is_exact ? placement_leaves(roles->placement, &source->config) : pool->layout.tp,
                .peers = roles->groups.shards[role],
                .sums_freely = !is_exact};
}

static void place_lasting(Roles *roles, Arena *arena) {
    float *angles = angles_place(&roles->assets->source.config, roles->plan.sampling.length, arena);
    if (roles_holds(roles, ROLE_TRAINER)) // first, since the sampler may share its weights
        place_model(roles, ROLE_TRAINER, angles, arena);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role != ROLE_TRAINER && roles_holds(roles, role))
            place_model(roles, role, angles, arena);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_trains(roles, role))
            *roles_optimizer(roles, role) = optimizer_place(
                &roles->weights[role], roles->groups.replicas[role], roles->groups.members[role], arena);
}

// Each of these two begins at `arena`, and returns where it ends.
static size_t place_engine(Roles *roles, Role role, Arena arena) {
    if (roles_samples(roles, role))
        *roles_engine(roles, role) = engine_place(&roles->models[role], *roles_limits(roles, role), &arena);
    return arena.used;
}

static size_t place_passes(Roles *roles, Role role, Arena arena) {
    const Model *model = &roles->models[role];
    int32_t length = outline_length(roles->outline, roles->job, role);
    int32_t micro_tokens = outline_micro_tokens(roles->outline, role);
    if (roles_trains(roles, role))
        roles->trainers[role] = trainer_place(model, roles_optimizer(roles, role), micro_tokens, length,
                                              roles->plan.recompute, &arena);
    else if (role != ROLE_ROLLOUT && roles_holds(roles, role))
        roles->scorers[role] = scorer_place(model, micro_tokens, length, KEEP_NOTHING, &arena);
    return arena.used;
}

Footprint roles_place(Roles *roles, Arena arena) {
    place_lasting(roles, &arena);
    Footprint footprint = {arena.used, place_engine(roles, ROLE_ROLLOUT, arena),
                           place_engine(roles, ROLE_TEACHER, arena),
                           arena.used + LARGER(sync_scratch_bytes(roles), (size_t)MODEL_LOAD_SCRATCH)};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        size_t end = place_passes(roles, role, arena);
        footprint.rest = LARGER(footprint.rest, end);
    }
    return footprint;
}

void roles_unplace(Roles *roles) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (roles_trains(roles, role)) {
            trainer_free(&roles->trainers[role]);
            optimizer_free(roles_optimizer(roles, role));
        }
        if (roles_samples(roles, role))
            engine_free(roles_engine(roles, role));
        scorer_free(&roles->scorers[role]);
        shards_free(&roles->weights[role]);
    }
}

// The shards of a sampler each run its scheduler, which decides alike given the same pages.
static void agree_on_pages(Roles *roles, Role role) {
    Group *shards = roles->groups.shards[role];
    int32_t *pages = &roles_limits(roles, role)->pages, *all = NEW(int32_t, shards->size);
    shards->ops->share(shards, all, pages, sizeof *pages);
    for (int32_t i = 0; i < shards->size; i++)
        *pages = SMALLER(*pages, all[i]);
    free(all);
}

bool roles_allocate(Roles *roles, Error *error) {
    Device *device = roles->device;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_samples(roles, role))
            agree_on_pages(roles, role);
    roles->memory = device->ops->allocate(device, roles->plan.total_bytes);
    if (!roles->memory)
        return error_set(error, "cannot allocate %.1f GiB on %s", (double)roles->plan.total_bytes / (1 << 30),
                         device->name);
    // Tests turn this on: whatever reads memory that it did not write then meets NaN.
    if (getenv("BATON_POISON"))
        device->ops->fill(device, roles->memory, 0xff, roles->plan.total_bytes);
    roles_place(roles, (Arena){.base = roles->memory, .capacity = roles->plan.total_bytes});
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_holds(roles, role))
            angles_upload(&roles->models[role], outline_length(roles->outline, roles->job, role));
    return true;
}

// Random weights of a model that judges the policy must not be the policy's own.
void roles_load(Roles *roles, Role role) {
    uint64_t seed = roles->job->seed;
    if (role == ROLE_TEACHER || role == ROLE_REWARD_MODEL)
        seed = random_at(random_at(seed, STREAM_JUDGES), role);
    Shards *into = role_is_trained(role) ? &roles_optimizer(roles, role)->master : &roles->weights[role];
    model_source_load(assets_source(roles->assets, role), into, seed, roles_scratch(roles));
}

void roles_load_frozen(Roles *roles) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role != ROLE_ROLLOUT && !role_is_trained(role) && roles_holds(roles, role))
            roles_load(roles, role);
}

int32_t roles_state(Roles *roles, Role role, Shards *sets[MAX_STATE_SETS]) {
    if (role == ROLE_ROLLOUT) // the sync fills it
        return 0;
    if (!role_is_trained(role)) {
        sets[0] = &roles->weights[role];
        return 1;
    }
    Optimizer *optimizer = roles_optimizer(roles, role);
    sets[0] = &optimizer->master;
    sets[1] = &optimizer->first_moment;
    sets[2] = &optimizer->second_moment;
    return 3;
}

void roles_free(Roles *roles) {
    if (roles->sync)
        plan_free(roles->sync);
    roles->sync = NULL;
    if (!roles->memory)
        return;
    roles_unplace(roles);
    roles->device->ops->release(roles->device, roles->memory);
    roles->memory = NULL;
}
