// A random model, two layouts of it, their devices and a topology.
#pragma once

#include "reshard/plan.h"

enum { MAX_DEVICES = 12 };

typedef struct {
    ParamTable table;
    Placed from, to;
    Topology topology;
    size_t bucket_bytes;
    TransferPlan *plan;
    int32_t from_devices[MAX_DEVICES], to_devices[MAX_DEVICES], hosts[MAX_DEVICES];
} Scenario;

Scenario *scenario_create(uint64_t seed);
void scenario_free(Scenario *scenario);

// The member that is on this device, or -1.
int32_t placed_member(Placed placed, int32_t device);
