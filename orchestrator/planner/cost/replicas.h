// The speeds of a pool's replicas.
#pragma once

#include "orchestrator/planner/cost/pass_cost.h"

// Replicas that are equally fast.
typedef struct {
    Shard shard;
    double slowdown;
    int32_t count;
} ReplicaKind;

typedef VECTOR(ReplicaKind) ReplicaKinds;

ReplicaKind replica_kind(const Problem *problem, const RoleProfile *profile, Pool pool, int32_t replica);
// Of the pool's first `replicas`. The caller frees the items.
ReplicaKinds find_kinds(const Problem *problem, const RoleProfile *profile, Pool pool, int32_t replicas);
