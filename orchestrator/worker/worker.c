#include "orchestrator/worker/worker.h"

#include "base/random.h"
#include "model/architecture.h"
#include "reshard/executor.h"

#include <string.h>

static bool has_adapters(const Worker *worker, Role role) {
    return worker->job->lora.rank > 0 && role_is_policy(role);
}

bool worker_has_frozen_weights(const Worker *worker, Role role) {
    return has_adapters(worker, role) || role_table[role].kind == KIND_SCORER;
}

static bool hold_same_shard(const Placement *placement, Role role, Role other, int32_t rank) {
    const Pool *mine = &placement->pools[role], *theirs = &placement->pools[other];
    return pool_shard(theirs, rank) == pool_shard(mine, rank) && meshes_cut_alike(theirs->mesh, mine->mesh);
}

WeightPart worker_weight_part(const Worker *worker, Role role, int32_t rank) {
    const Pool *pool = &worker->placement->pools[role];
    int32_t member = pool_member(pool, rank);
    if (member < 0)
        return (WeightPart){.member = -1};
    if (worker_gathers(worker, role))
        return (WeightPart){pool->mesh, member};
    Mesh replica = mesh_partitioned(pool->mesh, false);
    replica.dp = 1;
    return (WeightPart){replica, mesh_shard(replica, member)};
}

static bool hold_same_weights(const Worker *worker, Role role, Role other, int32_t rank) {
    return weight_parts_equal(worker_weight_part(worker, role, rank),
                              worker_weight_part(worker, other, rank));
}

Role worker_lender(const Worker *worker, Role role, int32_t rank) {
    if (worker->job->lora.rank == 0 || role == ROLE_TRAINER || worker->assets->of_role[role])
        return role;
    if (hold_same_weights(worker, role, ROLE_TRAINER, rank))
        return ROLE_TRAINER;
    return hold_same_weights(worker, role, ROLE_ROLLOUT, rank) ? ROLE_ROLLOUT : role;
}

// Fills in sets[role], in the memory of sets[owner].
static const Shards *place_set(const Worker *worker, Shards *sets, const ParamTable *table, Role role,
                               Role owner, Arena *arena) {
    const Pool *pool = &worker->placement->pools[role];
    bool partitioned = sets == worker->weights && worker_gathers(worker, role); // adapters are small
    sets[role] = shards_create(worker->device, table, mesh_partitioned(pool->mesh, partitioned),
                               pool_member(pool, worker->rank), worker->device->operand);
    if (owner == role)
        shards_allocate(&sets[role], arena);
    else
        memcpy(sets[role].data, sets[owner].data, (size_t)table->count * sizeof *sets->data);
    return &sets[role];
}

static void place_model(Worker *worker, Role role, float *policy_angles, Arena *arena) {
    const ModelSource *source = assets_source(worker->assets, role);
    const Pool *pool = &worker->placement->pools[role];
    bool follows_trainer = role == ROLE_ROLLOUT &&
                           hold_same_shard(worker->placement, role, ROLE_TRAINER, worker->rank) &&
                           (has_adapters(worker, role) || !worker_gathers(worker, ROLE_TRAINER));
    Role trained = follows_trainer ? ROLE_TRAINER : role;
    Role owner =
        worker_has_frozen_weights(worker, role) ? worker_lender(worker, role, worker->rank) : trained;
    const Shards *weights = place_set(worker, worker->weights, &source->table, role, owner, arena);
    const Shards *adapters = has_adapters(worker, role) ? place_set(worker, worker->adapters,
                                                                    &source->adapters, role, trained, arena)
                                                        : NULL;
    float *angles =
        source == &worker->assets->source
            ? policy_angles
            : angles_allocate(&source->config, job_sizes_length(worker->sizes, worker->job, role), arena);
    bool is_exact = worker->job->numerics == JOB_NUMERICS_EXACT;
    worker->models[role] = (Model){worker->device,
                                   &source->config,
                                   weights,
                                   angles,
                                   .leaves = is_exact ? model_leaves(&source->config) : pool->mesh.tp,
                                   .peers = worker->groups.along[role][AXIS_TP],
                                   .adapters = adapters,
                                   .team = worker->groups.team[role]};
}

static bool is_offloaded(const Worker *worker, Role role) {
    return !role_is_trained(role) && role_table[role].offload_at && worker->plan.offload.frozen;
}

static void place_models(Worker *worker, Arena *arena, Arena *host) {
    float *angles =
        angles_allocate(&worker->assets->source.config, worker->plan.limits[ROLE_ROLLOUT].length, arena);
    if (worker_holds(worker, ROLE_TRAINER)) // first, since the sampler may share its weights
        place_model(worker, ROLE_TRAINER, angles, arena);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (role != ROLE_TRAINER && worker_holds(worker, role))
            place_model(worker, role, angles, is_offloaded(worker, role) ? host : arena);
}

static void place_optimizers(Worker *worker, Arena *arena, Arena *host) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (worker_trains(worker, role))
            worker->optimizers[role] =
                optimizer_allocate(worker_trained(worker, role), worker->groups.along[role][AXIS_DP],
                                   worker->groups.members[role], worker->job->trainer.moments, arena,
                                   worker->plan.offload.optimizer ? host : arena);
}

// Each of these two begins at `arena`, and returns where it ends.
static size_t place_engine(Worker *worker, Role role, Arena arena) {
    if (worker_samples(worker, role))
        worker->engines[role] = engine_allocate(&worker->models[role], worker->plan.limits[role], &arena);
    return arena.used;
}

static size_t place_passes(Worker *worker, Role role, Arena arena) {
    Model *model = &worker->models[role];
    if (worker_holds(worker, role) && (is_offloaded(worker, role) || worker_gathers(worker, role))) {
        worker->fetched[role] = fetched_allocate(&worker->weights[role], is_offloaded(worker, role),
                                                 worker->groups.along[role][AXIS_DP], &arena);
        model->fetched = &worker->fetched[role];
        model->weights = fetched_weights(model->fetched);
    }
    int32_t length = job_sizes_scored_length(worker->sizes, worker->job, role);
    int32_t micro_tokens = worker->sizes->micro_tokens;
    if (worker_trains(worker, role))
        worker->trainers[role] = trainer_allocate(
            model, worker->groups.gradient[role], worker->placement->pools[role].mesh.partitioned,
            micro_tokens, length, worker->plan.recomputed[role], &arena);
    else if (role_table[role].kind == KIND_SCORER && worker_holds(worker, role))
        worker->scorers[role] = scorer_allocate(model, micro_tokens, length, KEEP_NOTHING, &arena);
    return arena.used;
}

Footprint worker_lay_out(Worker *worker, Arena arena) {
    Arena models = {worker->model_memory, .capacity = worker->plan.model_bytes};
    Arena host = {worker->host_memory.base, .capacity = worker->host_memory.bytes};
    place_models(worker, &models, &host);
    place_optimizers(worker, &arena, &host);
    Footprint footprint = {models.used, models.used + arena.used, .host = host.used};
    size_t sync_scratch = worker->groups.sync ? reshard_scratch_bytes(worker_sync_bucket_bytes(worker)) : 0;
    footprint.total = footprint.lasting + LARGER(sync_scratch, (size_t)MODEL_LOAD_SCRATCH);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        footprint.sampling[role] = models.used + place_engine(worker, role, arena);
        footprint.passes[role] = models.used + place_passes(worker, role, arena);
        footprint.total = LARGER(footprint.total, LARGER(footprint.sampling[role], footprint.passes[role]));
    }
    return footprint;
}

void worker_forget_layout(Worker *worker) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (worker_trains(worker, role)) {
            trainer_free(&worker->trainers[role]);
            optimizer_free(&worker->optimizers[role]);
        }
        if (worker_samples(worker, role))
            engine_free(&worker->engines[role]);
        scorer_free(&worker->scorers[role]);
        fetched_free(&worker->fetched[role]);
        shards_free(&worker->weights[role]);
        shards_free(&worker->adapters[role]);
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

// Tests turn this on: whatever reads memory that it did not write then meets NaN. A job does not, since a CPU
// would then hold all of a KV cache that it may never fill.
static char *poisoned(Device *device, char *block, size_t bytes) {
    if (block && getenv("BATON_POISON"))
        device->ops->fill(device, block, 0xff, bytes);
    return block;
}

static char *take_block(Device *device, size_t bytes) {
    return poisoned(device, device->ops->allocate(device, bytes), bytes);
}

static bool take_host_block(Worker *worker, Error *error) {
    size_t bytes = worker->plan.host_bytes;
    if (bytes == 0)
        return true;
    worker->host_memory = worker->device->ops->allocate_host(worker->device, bytes);
    return poisoned(worker->device, worker->host_memory.base, bytes) ||
           error_set(error, "cannot pin %.1f GiB of host memory for what is offloaded",
                     (double)bytes / (1 << 30));
}

bool worker_allocate(Worker *worker, Error *error) {
    Device *device = worker->device;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Group *shards = worker->groups.along[role][AXIS_TP];
        // The shards of a sampler each run its scheduler, which decides alike given the same pages.
        if (worker_samples(worker, role))
            agree_among_shards(shards, &worker->plan.limits[role].pages, AGREE_ON_LEAST);
        // A layer that is computed again has sums between its shards, which all of them must join.
        if (worker_trains(worker, role))
            agree_among_shards(shards, &worker->plan.recomputed[role], AGREE_ON_MOST);
    }
    if (!take_host_block(worker, error))
        return false;
    size_t rest_bytes = worker->plan.total_bytes - worker->plan.model_bytes;
    if (!worker->model_memory)
        worker->model_memory = take_block(device, worker->plan.model_bytes);
    worker->memory = worker->model_memory ? take_block(device, rest_bytes) : NULL;
    if (!worker->memory)
        return error_set(error, "cannot allocate %.1f GiB on %s",
                         (double)worker->plan.total_bytes / (1 << 30), device->name);
    worker_lay_out(worker, (Arena){.base = worker->memory, .capacity = rest_bytes});
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (worker_holds(worker, role))
            angles_upload(&worker->models[role], job_sizes_length(worker->sizes, worker->job, role));
    return true;
}

// Random weights of a model that judges the policy must not be the policy's own.
static void load_model(Worker *worker, Role role, Shards *into) {
    uint64_t seed = worker->job->seed;
    if (worker->assets->of_role[role] && !role_is_trained(role))
        seed = random_at(random_at(seed, STREAM_JUDGES), role);
    model_source_load(assets_source(worker->assets, role), into, seed, worker_scratch(worker));
}

void worker_load(Worker *worker, Role role) {
    Shards *master = &worker->optimizers[role].master;
    if (has_adapters(worker, role))
        lora_initialize(master, worker->assets->source.lora, worker->job->seed);
    else
        load_model(worker, role, master);
}

void worker_load_frozen(Worker *worker) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (worker_holds(worker, role) && worker_has_frozen_weights(worker, role) &&
            worker_lender(worker, role, worker->rank) == role)
            load_model(worker, role, &worker->weights[role]);
}

// The sync fills what a sampler has of trained tensors.
int32_t worker_state(Worker *worker, Role role, Shards *sets[MAX_STATE_SETS]) {
    int32_t count = 0;
    if (role_is_trained(role)) {
        Optimizer *optimizer = &worker->optimizers[role];
        sets[count++] = &optimizer->master;
        sets[count++] = &optimizer->first_moment;
        sets[count++] = &optimizer->second_moment;
    }
    if (worker_has_frozen_weights(worker, role))
        sets[count++] = &worker->weights[role];
    return count;
}

void worker_free(Worker *worker) {
    if (worker->sync)
        plan_free(worker->sync);
    worker->sync = NULL;
    if (worker->memory) {
        worker_forget_layout(worker);
        worker->device->ops->release(worker->device, worker->memory);
    }
    if (worker->model_memory)
        worker->device->ops->release(worker->device, worker->model_memory);
    if (worker->host_memory.base)
        worker->device->ops->release_host(worker->device, worker->host_memory);
    worker->memory = worker->model_memory = NULL;
    worker->host_memory = (HostBlock){0};
}
