// What a rank holds under a placement: its device, its groups and its roles' memory. All ranks, spares
// too, make the calls that can fail together, and get the same result.
#pragma once

#include "orchestrator/worker/sites.h"
#include "orchestrator/worker/worker.h"

typedef struct {
    World *world;
    const Job *job;
    const Assets *assets;
    const JobSizes *sizes;
    Sites sites;
    Worker *worker; // with no device on a spare
} RankState;

// The fields up to `sizes` must be set. It loads the frozen models, but not the trained one. Close the
// rank state after a failure too. With `trainer.shard_weights: auto`, it shards a placement that does not
// fit.
bool rank_state_open(RankState *rank_state, Placement *placement, Error *error);
void rank_state_close(RankState *rank_state);

// The rest are the steps of opening, which a rescale takes too.

// A worker's share of its device's free memory: now, and once the present one has gone.
typedef struct {
    size_t now, cleared;
} FreeMemory;

// Opens a device and groups, and plans memory as if the present worker had gone, but takes none. NULL if that
// cannot be done on some rank.
Worker *rank_state_plan(const RankState *rank_state, const Placement *placement, FreeMemory *memory,
                        Error *error);
// Where the present worker holds the same shards of the same models, the new one takes over their memory.
bool rank_state_allocate(const RankState *rank_state, Worker *new, Error *error);
// Frees the present worker, and connects the groups of the next.
void rank_state_replace(RankState *rank_state, Worker *next);
// Frees what rank_state_plan gave. NULL is fine.
void rank_state_discard(Worker *worker);
