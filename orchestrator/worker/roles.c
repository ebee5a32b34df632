#include "orchestrator/worker/roles.h"

#include "base/random.h"
#include "reshard/executor.h"

#include <string.h>

static bool has_adapters(const Roles *roles, Role role) {
    return roles->job->lora.rank > 0 && role_is_policy(role);
}

static bool has_frozen_weights(const Roles *roles, Role role) {
    return has_adapters(roles, role) || role_table[role].kind == KIND_SCORER;
}

static bool hold_same_shard(const Placement *placement, Role role, Role other, int32_t rank) {
    const Pool *mine = &placement->pools[role], *theirs = &placement->pools[other];
    return pool_shard(theirs, rank) == pool_shard(mine, rank) && meshes_cut_alike(theirs->mesh, mine->mesh);
}

Role roles_lender(const Roles *roles, Role role, int32_t rank) {
    if (roles->job->lora.rank == 0 || role == ROLE_TRAINER || roles->assets->of_role[role])
        return role;
    if (hold_same_shard(roles->placement, role, ROLE_TRAINER, rank))
        return ROLE_TRAINER;
    return hold_same_shard(roles->placement, role, ROLE_ROLLOUT, rank) ? ROLE_ROLLOUT : role;
}

// Fills in sets[role], in the memory of sets[owner].
static const Shards *place_set(const Roles *roles, Shards *sets, const ParamTable *table, Role role,
                               Role owner, Arena *arena) {
    const Pool *pool = &roles->placement->pools[role];
    sets[role] = shards_create(roles->device, table, pool->mesh, pool_member(pool, roles->rank),
                               roles->device->operand);
    if (owner == role)
        shards_allocate(&sets[role], arena);
    else
        memcpy(sets[role].data, sets[owner].data, (size_t)table->count * sizeof *sets->data);
    return &sets[role];
}

static void place_model(Roles *roles, Role role, float *policy_angles, Arena *arena) {
    const ModelSource *source = assets_source(roles->assets, role);
    const Pool *pool = &roles->placement->pools[role];
    bool follows_trainer =
        role == ROLE_ROLLOUT && hold_same_shard(roles->placement, role, ROLE_TRAINER, roles->rank);
    Role trained = follows_trainer ? ROLE_TRAINER : role;
    Role owner = has_frozen_weights(roles, role) ? roles_lender(roles, role, roles->rank) : trained;
    const Shards *weights = place_set(roles, roles->weights, &source->table, role, owner, arena);
    const Shards *adapters = has_adapters(roles, role)
                                 ? place_set(roles, roles->adapters, &source->adapters, role, trained, arena)
                                 : NULL;
    float *angles =
        source == &roles->assets->source
            ? policy_angles
            : angles_allocate(&source->config, outline_length(roles->outline, roles->job, role), arena);
    bool is_exact = roles->job->numerics == JOB_NUMERICS_EXACT;
    roles->models[role] =
        (Model){roles->device,
                &source->config,
                weights,
                angles,
                .leaves = is_exact ? placement_leaves(roles->placement, &source->config) : pool->mesh.tp,
                .peers = roles->groups.along[role][AXIS_TP],
                .sums_freely = !is_exact,
                .adapters = adapters};
}

static bool is_offloaded(const Roles *roles, Role role) {
    return !role_is_trained(role) && role_table[role].offload_at && roles->plan.offload.reference;
}

static void place_models(Roles *roles, Arena *arena, Arena *host) {
    float *angles =
        angles_allocate(&roles->assets->source.config, roles->plan.limits[ROLE_ROLLOUT].length, arena);
    if (roles_holds(roles, ROLE_TRAINER)) // first, since the sampler may share its weights
        place_model(roles, ROLE_TRAINER, angles, arena);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role != ROLE_TRAINER && roles_holds(roles, role))
            place_model(roles, role, angles, is_offloaded(roles, role) ? host : arena);
}

static void place_optimizers(Roles *roles, Arena *arena, Arena *host) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_trains(roles, role))
            roles->optimizers[role] =
                optimizer_allocate(model_trained(&roles->models[role]), roles->groups.along[role][AXIS_DP],
                                   roles->groups.members[role], roles->job->trainer.moments, arena,
                                   roles->plan.offload.optimizer ? host : arena);
}

// Each of these two begins at `arena`, and returns where it ends.
static size_t place_engine(Roles *roles, Role role, Arena arena) {
    if (roles_samples(roles, role))
        roles->engines[role] = engine_allocate(&roles->models[role], roles->plan.limits[role], &arena);
    return arena.used;
}

static size_t place_passes(Roles *roles, Role role, Arena arena) {
    Model *model = &roles->models[role];
    if (is_offloaded(roles, role)) {
        roles->offloaded[role] = offloaded_allocate(&roles->weights[role], &arena);
        model->offloaded = &roles->offloaded[role];
        model->weights = &model->offloaded->weights;
    }
    int32_t length = outline_length(roles->outline, roles->job, role);
    int32_t micro_tokens = outline_micro_tokens(roles->outline, role);
    if (roles_trains(roles, role))
        roles->trainers[role] = trainer_allocate(model, &roles->optimizers[role], micro_tokens, length,
                                                 roles->plan.recomputed[role], &arena);
    else if (role_table[role].kind == KIND_SCORER && roles_holds(roles, role))
        roles->scorers[role] = scorer_allocate(model, micro_tokens, length, KEEP_NOTHING, &arena);
    return arena.used;
}

Footprint roles_lay_out(Roles *roles, Arena arena) {
    Arena models = {roles->model_memory, .capacity = roles->plan.model_bytes};
    Arena host = {roles->host_memory.base, .capacity = roles->host_memory.bytes};
    place_models(roles, &models, &host);
    place_optimizers(roles, &arena, &host);
    Footprint footprint = {models.used, models.used + arena.used, .host = host.used};
    size_t sync_scratch = roles->groups.sync ? reshard_scratch_bytes(roles_sync_bucket_bytes(roles)) : 0;
    footprint.total = footprint.lasting + LARGER(sync_scratch, (size_t)MODEL_LOAD_SCRATCH);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        footprint.sampling[role] = models.used + place_engine(roles, role, arena);
        footprint.passes[role] = models.used + place_passes(roles, role, arena);
        footprint.total = LARGER(footprint.total, LARGER(footprint.sampling[role], footprint.passes[role]));
    }
    return footprint;
}

void roles_forget_layout(Roles *roles) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (roles_trains(roles, role)) {
            trainer_free(&roles->trainers[role]);
            optimizer_free(&roles->optimizers[role]);
        }
        if (roles_samples(roles, role))
            engine_free(&roles->engines[role]);
        scorer_free(&roles->scorers[role]);
        offloaded_free(&roles->offloaded[role]);
        shards_free(&roles->weights[role]);
        shards_free(&roles->adapters[role]);
    }
}

typedef enum { AGREE_ON_LEAST, AGREE_ON_MOST } Agreement;

static void agree_among_shards(Group *shards, int32_t *value, Agreement on) {
    int32_t *all = NEW(int32_t, shards->size);
    shards->ops->share(shards, all, value, sizeof *value);
    for (int32_t i = 0; i < shards->size; i++)
        *value = on == AGREE_ON_LEAST ? SMALLER(*value, all[i]) : LARGER(*value, all[i]);
    free(all);
}

// Tests turn this on: whatever reads memory that it did not write then meets NaN.
static char *poisoned(Device *device, char *block, size_t bytes) {
    if (block && getenv("BATON_POISON"))
        device->ops->fill(device, block, 0xff, bytes);
    return block;
}

static char *take_block(Device *device, size_t bytes) {
    return poisoned(device, device->ops->allocate(device, bytes), bytes);
}

static bool take_host_block(Roles *roles, Error *error) {
    size_t bytes = roles->plan.host_bytes;
    if (bytes == 0)
        return true;
    roles->host_memory = roles->device->ops->allocate_host(roles->device, bytes);
    return poisoned(roles->device, roles->host_memory.base, bytes) ||
           error_set(error, "cannot pin %.1f GiB of host memory for what is offloaded",
                     (double)bytes / (1 << 30));
}

bool roles_allocate(Roles *roles, Error *error) {
    Device *device = roles->device;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Group *shards = roles->groups.along[role][AXIS_TP];
        // The shards of a sampler each run its scheduler, which decides alike given the same pages.
        if (roles_samples(roles, role))
            agree_among_shards(shards, &roles->plan.limits[role].pages, AGREE_ON_LEAST);
        // A layer that is computed again has sums between its shards, which all of them must join.
        if (roles_trains(roles, role))
            agree_among_shards(shards, &roles->plan.recomputed[role], AGREE_ON_MOST);
    }
    if (!take_host_block(roles, error))
        return false;
    size_t rest_bytes = roles->plan.total_bytes - roles->plan.model_bytes;
    if (!roles->model_memory)
        roles->model_memory = take_block(device, roles->plan.model_bytes);
    roles->memory = roles->model_memory ? take_block(device, rest_bytes) : NULL;
    if (!roles->memory)
        return error_set(error, "cannot allocate %.1f GiB on %s", (double)roles->plan.total_bytes / (1 << 30),
                         device->name);
    roles_lay_out(roles, (Arena){.base = roles->memory, .capacity = rest_bytes});
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_holds(roles, role))
            angles_upload(&roles->models[role], outline_length(roles->outline, roles->job, role));
    return true;
}

// Random weights of a model that judges the policy must not be the policy's own.
static void load_model(Roles *roles, Role role, Shards *into) {
    uint64_t seed = roles->job->seed;
    if (roles->assets->of_role[role] && !role_is_trained(role))
        seed = random_at(random_at(seed, STREAM_JUDGES), role);
    model_source_load(assets_source(roles->assets, role), into, seed, roles_scratch(roles));
}

void roles_load(Roles *roles, Role role) {
    Shards *master = &roles->optimizers[role].master;
    if (has_adapters(roles, role))
        lora_initialize(master, roles->assets->source.lora, roles->job->seed);
    else
        load_model(roles, role, master);
}

void roles_load_frozen(Roles *roles) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_holds(roles, role) && has_frozen_weights(roles, role) &&
            roles_lender(roles, role, roles->rank) == role)
            load_model(roles, role, &roles->weights[role]);
}

// The sync fills what a sampler has of trained tensors.
int32_t roles_state(Roles *roles, Role role, Shards *sets[MAX_STATE_SETS]) {
    int32_t count = 0;
    if (role_is_trained(role)) {
        Optimizer *optimizer = &roles->optimizers[role];
        sets[count++] = &optimizer->master;
        sets[count++] = &optimizer->first_moment;
        sets[count++] = &optimizer->second_moment;
    }
    if (has_frozen_weights(roles, role))
        sets[count++] = &roles->weights[role];
    return count;
}

void roles_free(Roles *roles) {
    if (roles->sync)
        plan_free(roles->sync);
    roles->sync = NULL;
    if (roles->memory) {
        roles_forget_layout(roles);
        roles->device->ops->release(roles->device, roles->memory);
    }
    if (roles->model_memory)
        roles->device->ops->release(roles->device, roles->model_memory);
    if (roles->host_memory.base)
        roles->device->ops->release_host(roles->device, roles->host_memory);
    roles->memory = roles->model_memory = NULL;
    roles->host_memory = (HostBlock){0};
}
