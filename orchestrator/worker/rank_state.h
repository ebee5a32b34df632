// What a rank holds under a placement: its device, its groups and its roles' memory. All ranks, spares
// too, make the calls that can fail together, and get the same result.
#pragma once

#include "orchestrator/worker/roles.h"
#include "orchestrator/worker/sites.h"

// It points into itself, so it lives on the heap.
typedef struct {
    Placement placement;
    Roles roles;          // with no device on a spare
    size_t free_share;    // this worker's share of the memory that was free when it was planned,
    size_t cleared_share; // and of what is free once the deployment before it has gone
    size_t host_share;    // of the host's memory that was free
} Deployment;

typedef struct {
    World *world;
    const Job *job;
    const Assets *assets;
    const Outline *outline;
    Sites sites;
    Deployment *deployment;
} RankState;

// The fields up to `outline` must be set. It loads the frozen models, but not the trained one. Close the
// rank state after a failure too.
bool rank_state_open(RankState *rank_state, const Placement *placement, Error *error);
void rank_state_close(RankState *rank_state);

static inline Roles *rank_state_roles(const RankState *rank_state) {
    return &rank_state->deployment->roles;
}

// Opens a device and groups, and plans memory as if the rank state's present deployment had gone, but takes
// none. NULL if that cannot be done on some rank.
Deployment *deployment_plan(const RankState *rank_state, const Placement *placement, Error *error);
// Connects its groups. deployment_plan does that for a rank state's first, and so plans with what NCCL has
// left.
void deployment_connect(const Deployment *deployment);
// Where the present deployment holds the same shards of the same models, the new one takes over their memory.
bool deployment_allocate(const RankState *rank_state, Deployment *deployment, Error *error);
// NULL is fine.
void deployment_free(Deployment *deployment);
