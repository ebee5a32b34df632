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
    size_t cleared_share; // and of what is free once the tenancy before it has gone
    size_t host_share;    // of the host's memory that was free
} Tenancy;

typedef struct {
    World *world;
    const Job *job;
    const Assets *assets;
    const Outline *outline;
    Sites sites;
    Tenancy *tenancy;
} Station;

// The fields up to `outline` must be set. It loads the frozen models, but not the trained one. Close the
// station after a failure too.
bool station_open(Station *station, const Placement *placement, Error *error);
void station_close(Station *station);

static inline Roles *station_roles(const Station *station) {
    return &station->tenancy->roles;
}

// Opens a device and groups, and plans memory as if the station's present tenancy had gone, but takes
// none. NULL if that cannot be done on some rank.
Tenancy *tenancy_plan(const Station *station, const Placement *placement, Error *error);
// Connects its groups. tenancy_plan does that for a station's first, and so plans with what NCCL has left.
void tenancy_connect(const Tenancy *tenancy);
// Where the present tenancy holds the same shards of the same models, the new one takes over their memory.
bool tenancy_allocate(const Station *station, Tenancy *tenancy, Error *error);
// NULL is fine.
void tenancy_free(Tenancy *tenancy);
