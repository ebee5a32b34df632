// The gradient of the policy loss, micro-batch by micro-batch.
#pragma once

#include "model/backward.h"
#include "trainer/exchange.h"
#include "trainer/scorer.h"

// Sums over a micro-batch's completion tokens.
typedef struct {
    double tokens, loss, kl, entropy, clipped;
    double gap_max; // the largest distance from the sampler's log-probability
} LossTotals;

void loss_totals_add(LossTotals *sum, LossTotals part);

typedef struct {
    Scorer scorer;
    Backward backward;
    Exchange exchange;
    TokenGoal *goals;  // [micro_tokens]
    TokenLoss *losses; // [micro_tokens]
} Trainer;

// The trainer keeps nothing in its memory between rounds.
Trainer trainer_place(const Model *model, const Optimizer *optimizer, int32_t micro_tokens, int32_t length,
                      bool recompute, Arena *arena);
void trainer_free(Trainer *trainer);

// One round, which all replicas join: adds the gradients of `active` micro-batches to the
// optimizer's. A replica past those passes an empty one.
LossTotals trainer_round(Trainer *trainer, MicroBatch micro, int32_t active, float temperature,
                         LossSettings settings);
