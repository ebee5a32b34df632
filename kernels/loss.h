// What the loss of one token is made from. formulas.h computes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// With A the advantage, r the probability ratio and lp the log-probability.
typedef enum {
    SURROGATE_CLIPPED_RATIO,  // max(-A r, -A clip(r))
    SURROGATE_CLIPPED_WEIGHT, // -A clip(r) lp, with no gradient through r
    SURROGATE_LIKELIHOOD,     // -A lp
} Surrogate;

// With d = lp - the reference's: d, d² / 2, and exp(-d) + d - 1.
typedef enum { KL_K1, KL_K2, KL_K3 } KlEstimator;
