// Brings the sampler's weights up to the trainer's. With LoRA, only the adapters.
#pragma once

#include "orchestrator/worker/roles.h"

size_t sync_scratch_bytes(const Roles *roles);

// Sets Roles.sync. `hosts` is by rank.
void sync_plan(Roles *roles, const int32_t *hosts);

// All workers call it. Returns what the whole job sent between devices; between equal pools, nothing.
PlanTotals sync_weights(const Roles *roles);
