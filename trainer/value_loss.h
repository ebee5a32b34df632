// A critic's loss: the clipped squared distance of its values from the returns.
#pragma once

#include "model/backward.h"
#include "trainer/objective.h"
#include "trainer/scorer.h"

// After the forward pass and backward_begin. It calls backward_head for each chunk.
LossTotals value_loss_backward(const Scorer *scorer, Backward *backward, float clip);
