// The policy's loss, from the hidden states of a micro-batch through the head and back. One
// token's loss (the clipped surrogate, KL and entropy) is token_loss in kernels/formulas.h, which every back
// end shares. Its inputs come from loss_inputs.h, and its advantage and weight from advantages.h.
#pragma once

#include "model/backward.h"
#include "trainer/objective.h"
#include "trainer/scorer.h"

typedef struct {
    LossInputs *inputs;  // [micro_tokens]
    TokenLoss *losses;   // [micro_tokens]
    LossInputs *listed;  // on the host, for all slices; NULL where they wait for the scores of the only one
    double stale_weight; // of the micro-batch in hand
} PolicyLoss;

PolicyLoss policy_loss_allocate(int32_t micro_tokens, Arena *arena);

// Whether a token's inputs depend on the log-probabilities of its sample's others.
bool policy_loss_needs_logprobs(MicroBatch micro, const Objective *objective);
// If so, a micro-batch of several slices must bring those. Otherwise `logprobs` is NULL.
void policy_loss_begin(PolicyLoss *loss, MicroBatch micro, const float *logprobs, const Objective *objective);

// For each slice, after its forward pass and backward_begin. It calls backward_head for each chunk.
void policy_loss_backward(PolicyLoss *loss, const Scorer *scorer, Backward *backward,
                          const Objective *objective);
// Of the slice. It waits for the device, so it is best called once the rest of backward is under way.
LossTotals policy_loss_totals(const PolicyLoss *loss, const Scorer *scorer, const Objective *objective);

// Returns the micro-batch's LossTotals.stale_weight.
double policy_loss_end(PolicyLoss *loss);
