// A worker's roles, and the two blocks of device memory that they live in. The models' weights have their
// own, which a rescale can leave in place. What the plan offloads has a third block, on the host.
//
// Weights and optimizer state stay. The rest is shared: sampling, scoring, training and the weight
// sync take turns, so KV pages and activations are the same bytes. A sampler that holds the same
// shard as the worker's trainer computes with the trainer's weights. With LoRA those are the adapters, and
// the policy's roles that hold the same shard, the reference among them, share one copy of the frozen
// weights. Of sharded weights only a replica's own rows stay, and the buffers for the rest are shared.
#pragma once

#include "orchestrator/data/job_sizes.h"
#include "orchestrator/worker/groups.h"
#include "reshard/offload.h"
#include "reshard/plan.h"
#include "rollout/engine.h"
#include "trainer/trainer.h"

// The choices that depend on the memory there is. None of them changes a result.
typedef struct {
    SchedulerLimits limits[ROLE_COUNT]; // of a role that samples
    int32_t recomputed[ROLE_COUNT];     // layers, of a trained role
    Offload offload;
    size_t host_bytes;
    size_t model_bytes, lasting_bytes, total_bytes; // each includes the one before
} MemoryPlan;

// It points into itself, so it must not move.
typedef struct {
    const Job *job;
    const Assets *assets;
    const JobSizes *sizes;
    const Placement *placement;
    int32_t rank;
    Device *device;
    Groups groups;
    MemoryPlan plan;
    char *model_memory, *memory;
    HostBlock host_memory;

    // These are set only for the roles that the worker holds.
    Shards weights[ROLE_COUNT], adapters[ROLE_COUNT];
    Model models[ROLE_COUNT];
    FetchedWeights fetched[ROLE_COUNT]; // of models that are offloaded or sharded
    Engine engines[ROLE_COUNT];
    Optimizer optimizers[ROLE_COUNT];
    Scorer scorers[ROLE_COUNT];   // of frozen models
    Trainer trainers[ROLE_COUNT]; // of trained ones
    TransferPlan *sync;           // from the trainer's trained tensors to the sampler's, with Groups.sync
} Worker;

static inline bool worker_holds(const Worker *worker, Role role) {
    return pool_member(&worker->placement->pools[role], worker->rank) >= 0;
}

static inline bool worker_trains(const Worker *worker, Role role) {
    return role_is_trained(role) && worker_holds(worker, role);
}

static inline bool worker_samples(const Worker *worker, Role role) {
    return job_role_samples(worker->job, role) > 0 && worker_holds(worker, role);
}

static inline bool worker_gathers(const Worker *worker, Role role) {
    return placement_gathers(worker->placement, worker->job, role);
}

// What lasts of a policy's or a critic's trained tensors.
static inline const Shards *worker_trained(const Worker *worker, Role role) {
    return worker->models[role].adapters ? &worker->adapters[role] : &worker->weights[role];
}

static inline size_t worker_sync_bucket_bytes(const Worker *worker) {
    return (size_t)worker->job->sync.bucket_mb << 20;
}

// Memory that is free between phases: at least what loading and the sync need.
static inline void *worker_scratch(const Worker *worker) {
    return worker->memory + (worker->plan.lasting_bytes - worker->plan.model_bytes);
}

typedef struct {
    size_t models, lasting;      // the second includes the first,
    size_t sampling[ROLE_COUNT]; // and each of the rest the second
    size_t passes[ROLE_COUNT];
    size_t total;
    size_t host;
} Footprint;

// Lays out every buffer by the plan: weights in `model_memory`, what is offloaded in `host_memory`, and the
// rest in the arena. With no memory it is a dry run.
Footprint worker_lay_out(Worker *worker, Arena arena);
void worker_forget_layout(Worker *worker);

// Takes the memory, but for a `model_memory` that is set already. All workers call it.
bool worker_allocate(Worker *worker, Error *error);
// Gives a trained role's master weights the values that a run starts with.
void worker_load(Worker *worker, Role role);
// Loads the weights that are not trained.
void worker_load_frozen(Worker *worker);

bool worker_has_frozen_weights(const Worker *worker, Role role);

// What a rank keeps of a role's weights, in a form that is equal where the boxes are.
typedef struct {
    Mesh mesh;
    int32_t member; // -1 if it keeps nothing
} WeightPart;

WeightPart worker_weight_part(const Worker *worker, Role role, int32_t rank);

static inline bool weight_parts_equal(WeightPart a, WeightPart b) {
    return a.member == b.member && meshes_equal(a.mesh, b.mesh);
}

// The role whose frozen weights this one computes with on a rank: itself, unless they are shared. Any rank
// may ask about any other.
Role worker_lender(const Worker *worker, Role role, int32_t rank);

enum { MAX_STATE_SETS = 4 };
// The tensors that a role must take along to another placement, and their number. Frozen weights come last.
// The role must be held.
int32_t worker_state(Worker *worker, Role role, Shards *sets[MAX_STATE_SETS]);

void worker_free(Worker *worker);
