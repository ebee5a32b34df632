// The gradient of a model's loss, micro-batch by micro-batch: the policy's, or with a value head, a
// critic's.
#pragma once

#include "trainer/optimizer.h"
#include "trainer/policy_loss.h"

typedef struct {
    Scorer scorer;
    Backward backward;
    Gradient gradient;
    PolicyLoss policy;
} Trainer;

// The trainer keeps nothing in its memory between updates. `in_rounds` is Gradient's, and `recomputed`
// Retention's.
Trainer trainer_allocate(const Model *model, Group *replicas, bool in_rounds, int32_t micro_tokens,
                         int32_t length, int32_t recomputed, Arena *arena);
void trainer_free(Trainer *trainer);

// Adds a micro-batch's gradient to that of the update, which has begun. `is_last` is gradient_add_block's.
// For a long one, all members of the model's team call it together, and get the same totals. In rounds all
// replicas do, with the most waves that any needs, and one that sits a round out passes an empty micro-batch.
LossTotals trainer_add(Trainer *trainer, MicroBatch micro, int32_t least_waves, bool is_last,
                       const Objective *objective);
