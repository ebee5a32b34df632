// Brings the sampler's weights up to the trainer's. With LoRA, only the adapters.
#pragma once

#include "orchestrator/worker/worker.h"

// Two pools, and the group in which they talk.
typedef struct {
    Pool from, to;        // each partitioned if the tensors in hand are
    const int32_t *ranks; // [count] the group's, by member
    int32_t count;
    const int32_t *hosts; // by rank
} PoolPair;

// A sync is such a transfer, and so is each part of a rescale.
TransferPlan *plan_between_pools(PoolPair pair, const ParamTable *table, Dtype dtype, size_t bucket_bytes);

// Sets Worker.sync. `hosts` is by rank.
void sync_plan(Worker *worker, const int32_t *hosts);

// All workers call it. Returns what the whole job sent between devices; between equal pools, nothing.
PlanTotals sync_weights(const Worker *worker);
