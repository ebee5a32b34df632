// What the loss of one token is made from. formulas.h computes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// With A the advantage, r the probability ratio and lp the log-probability.
typedef enum {
    SURROGATE_CLIPPED_RATIO,  // PPO, GRPO: max(-A r, -A clip(r))
    SURROGATE_CLIPPED_WEIGHT, // CISPO: -A clip(r) lp, with no gradient through r
    SURROGATE_LIKELIHOOD,     // SFT: -A lp
} Surrogate;

// With d = lp - the reference's: d, d² / 2, and exp(-d) + d - 1.
typedef enum { KL_K1, KL_K2, KL_K3 } KlEstimator;

typedef struct {
    float old_logprob, reference_logprob, advantage;
    float weight;      // this token's share of the update's loss
    float ratio_shift; // turns its own log-ratio into its sample's, where the surrogate takes that
} LossInputs;

typedef struct {
    Surrogate surrogate;
    float clip_low, clip_high;
    float dual_clip; // 0 is none
    bool clamp;
    float kl_coef;
    KlEstimator kl_estimator;
    bool kl_times_ratio;
    float entropy_coef;
} LossSettings;

typedef struct {
    float loss, d_logprob; // both times the token's weight
    float kl;
    int32_t clipped;
    float d_entropy; // times its weight too
} TokenLoss;
