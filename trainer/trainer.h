// The gradient of a model's loss, micro-batch by micro-batch: the policy's, or with a value head, a
// critic's.
#pragma once

#include "trainer/policy_loss.h"
#include "trainer/reduce_scatter.h"

typedef struct {
    Scorer scorer;
    Backward backward;
    ReduceScatter reduce_scatter;
    PolicyLoss policy;
} Trainer;

// The trainer keeps nothing in its memory between rounds. `recomputed` is Retention's.
Trainer trainer_allocate(const Model *model, const Optimizer *optimizer, int32_t micro_tokens, int32_t length,
                         int32_t recomputed, Arena *arena);
void trainer_free(Trainer *trainer);

// One round, which all replicas join: adds the gradients of `active` micro-batches to the
// optimizer's. A replica past those passes an empty one.
LossTotals trainer_round(Trainer *trainer, MicroBatch micro, int32_t active, const Objective *objective);
