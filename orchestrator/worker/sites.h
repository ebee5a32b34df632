// Where each rank runs.
#pragma once

#include "comm/world.h"
#include "orchestrator/outline.h"

// Collective. Each rank's host, as the lowest rank that runs on it. The caller frees the array.
int32_t *sites_hosts(World *world);

// Collective. The caller frees the array, which is by rank.
Process *sites_processes(World *world);

typedef struct {
    int32_t index;   // of its GPU: a host's workers take them in turn
    int32_t sharers; // workers on that GPU, or on the host's memory, this one among them
} Site;

// For a worker.
Site site_of(const Placement *placement, const int32_t *hosts, int32_t rank);
// The device that this rank opens, if it is a worker.
DeviceRequest site_request(const World *world, const Job *job, const Placement *placement,
                           const int32_t *hosts);
