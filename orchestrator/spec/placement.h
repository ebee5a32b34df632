// The placement that a job's settings give, before the planner has chosen anything.
#pragma once

#include "model/box.h"
#include "orchestrator/spec/pools.h"
#include "reshard/placement.h"

_Static_assert((int)ROLE_COUNT <= (int)MAX_ROLES, "each role needs a pool");

typedef struct {
    const ModelConfig *of[ROLE_COUNT];
} RoleConfigs;

// A pure function, so every rank works it out for itself. `device` is the job's, with `auto` settled.
// An impossible layout is refused, with those that would work. After a failure there is nothing to free.
bool placement_make(Placement *placement, const Job *job, RoleConfigs configs, DeviceKind device,
                    int32_t ranks, Error *error);

// Partitions each pool that has several replicas and does not sample. Returns whether that changed any.
bool placement_shard_weights(Placement *placement, const Job *job);

// Whether the role's replicas keep only their own rows of its weights, and gather the rest in each pass.
// Those of a partitioned pool do, unless a sampler holds these weights whole on the same ranks anyway.
bool placement_gathers(const Placement *placement, const Job *job, Role role);

// The ranks that the job names, for `baton run` to launch, or 1 if it leaves that open.
int32_t placement_least_ranks(const Job *job);

// Whether a model can be cut into so many shards.
bool placement_allows_tp(const ModelConfig *config, int32_t tp);

// The largest TP that the planner may choose for it. One that the job names may be larger.
int32_t placement_tp_cap(const Job *job, const ModelConfig *config);

// The kind of device that a worker drives: all of its pools agree.
DeviceKind placement_device(const Placement *placement, int32_t rank);
