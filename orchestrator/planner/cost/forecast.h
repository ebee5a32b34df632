// The time and the memory that a step takes in a placement.
#pragma once

#include "orchestrator/planner/cost/phases.h"

typedef struct {
    double seconds[ROLE_COUNT], sync, step;
    bool overlaps; // the sampler works while the others do
    double bytes;  // the most that any device needs to run at all
    double excess; // the most that any device or its host lacks, or 0
} Forecast;

// A role with an empty pool is left out, which can only lower the figures.
Forecast forecast(const Problem *problem, const Placement *placement);

// A step's time from its phases'.
double forecast_step(const double *seconds, double sync, bool overlaps);

// What NCCL takes on a rank's GPU for the groups that a worker would open there.
double forecast_nccl_bytes(const Cluster *cluster, const Placement *placement, int32_t rank);

typedef struct {
    double lasting, least;
    double wanted; // for full speed
    double host;
    RoleSet offloaded;
} MemoryNeed;

// Of a rank that offloads as a worker with so much memory on its device, after NCCL, and on its host would.
MemoryNeed forecast_need(const Problem *problem, const Placement *placement, RoleSet held, double memory,
                         double host_memory);
// What a role makes of `room` bytes to work in.
MemoryUse forecast_memory_use(const Problem *problem, const Placement *placement, Role role, double room,
                              bool offloads);

// Whether one step time is better than another by more than the model can tell apart.
static inline bool is_clearly_faster(double step, double than) {
    const double least_share = 0.01, least_seconds = 0.01;
    return than - step > least_share * than && than - step > least_seconds;
}
