// Where each rank runs.
#pragma once

#include "comm/world.h"
#include "kernels/gpus.h"
#include "orchestrator/data/job_sizes.h"

typedef struct {
    int32_t ranks;
    int32_t *hosts; // [ranks] as the lowest rank that runs on it
    GpuList *gpus;  // [ranks] those that each can see
} Sites;

// Collective. A job that uses no GPU does not look for any.
Sites sites_find(World *world, const Placement *placement);
void sites_free(Sites *sites);
// The different GPUs that the ranks on this one's host can see.
int32_t sites_host_gpus(const Sites *sites, int32_t rank);

// Collective. The caller frees the array, which is by rank.
Process *sites_processes(World *world);

typedef struct {
    int32_t index;   // of its GPU: each worker in turn takes the least used of those that it sees
    uint64_t gpu;    // that GPU's id, or 0
    int32_t sharers; // workers on that GPU, or on the host's memory, this one among them
} Site;

// For a worker.
Site site_of(const Placement *placement, const Sites *sites, int32_t rank);
// The device that this rank opens, if it is a worker.
DeviceRequest site_request(const World *world, const Job *job, const Placement *placement,
                           const Sites *sites);
