// Which ranks hold which roles, and in which layout.
#pragma once

#include "model/box.h"
#include "orchestrator/spec/pools.h"

// Member m of the mesh is ranks[m]. A role that the job does not need has no members.
typedef struct {
    Mesh mesh; // not partitioned
    int32_t *ranks;
    int32_t count; // the mesh's members
    DeviceKind device;
} Pool;

typedef struct {
    Pool pools[ROLE_COUNT];
    int32_t max_tp;  // the leaves of every sharded sum; each pool's tp divides it
    int32_t workers; // ranks 0 to workers - 1 each hold a role; the rest are spares
} Placement;

typedef struct {
    const ModelConfig *of[ROLE_COUNT];
} RoleConfigs;

// A pure function, so every rank works it out for itself. `device` is the job's, with `auto` settled.
// An impossible layout is refused, with those that would work. After a failure there is nothing to free.
bool placement_make(Placement *placement, const Job *job, RoleConfigs configs, DeviceKind device,
                    int32_t ranks, Error *error);
void placement_free(Placement *placement);

// The ranks that the job names, for `baton run` to launch, or 1 if it leaves that open.
int32_t placement_least_ranks(const Job *job);

// Whether a model can be cut into so many shards.
bool placement_allows_tp(const ModelConfig *config, int32_t tp);

// The leaves of a model's sums: max_tp, or for a model that cannot be cut so finely, its largest divisor
// that fits. Every TP that the model allows divides it.
int32_t placement_leaves(const Placement *placement, const ModelConfig *config);

// The rank's member of a pool, or -1.
int32_t pool_member(const Pool *pool, int32_t rank);
// Its shard of a replica, or -1.
int32_t pool_shard(const Pool *pool, int32_t rank);
// The kind of device that a worker drives: all of its pools agree.
DeviceKind placement_device(const Placement *placement, int32_t rank);
