// Arithmetic on single values that both back ends compile, so that they cannot drift apart.
#pragma once

#include "base/random.h"
#include "kernels/device.h"

#include <math.h>

SHARED_FORMULA int32_t key_slot(const Sequence *sequence, const int32_t *pages, int32_t position) {
    bool own = position >= sequence->prefix_length;
    uint32_t at = (uint32_t)(own ? position - sequence->prefix_length : position);
    const int32_t *list = pages + (own ? sequence->own_pages : sequence->prefix_pages);
    return list[at / PAGE_TOKENS] + (int32_t)(at % PAGE_TOKENS);
}

SHARED_FORMULA float clamped(float value, float low, float high) {
    return value < low ? low : value > high ? high : value; // NaN passes through
}

// The clipped surrogate with a second clip for negative advantages, plus the k3 estimate of KL.
SHARED_FORMULA TokenLoss token_loss(float logprob, TokenGoal goal, LossSettings settings) {
    const float log_limit = 20, kl_limit = 10;
    float log_ratio = logprob - goal.old_logprob;
    float ratio = expf(clamped(log_ratio, -log_limit, log_limit));
    float plain = -goal.advantage * ratio;
    float loss = -goal.advantage * clamped(ratio, 1 - settings.clip_low, 1 + settings.clip_high);
    bool clipped = loss > plain;
    if (!clipped)
        loss = plain;
    if (goal.advantage < 0 && loss > -goal.advantage * settings.dual_clip) {
        loss = -goal.advantage * settings.dual_clip;
        clipped = true;
    }
    float slope = clipped || fabsf(log_ratio) > log_limit ? 0 : plain;

    float kl = 0;
    if (settings.kl != 0) {
        float gap = goal.reference_logprob - logprob;
        float bounded = clamped(gap, -log_limit, log_limit);
        kl = expm1f(bounded) - bounded;
        if (!(fabsf(gap) > log_limit) && !(kl > kl_limit))
            slope -= settings.kl * expm1f(bounded);
        kl = clamped(kl, -kl_limit, kl_limit);
    }
    TokenLoss result = {goal.weight * (loss + settings.kl * kl), goal.weight * slope, kl, clipped};
    return result;
}

// PyTorch's AdamW, for one weight.
SHARED_FORMULA float adamw_update(float weight, float gradient, float *first, float *second, AdamStep step) {
    gradient *= step.gradient_scale;
    *first = fmaf(step.one_minus_beta1, gradient - *first, *first);
    *second = fmaf(step.one_minus_beta2, fmaf(gradient, gradient, -*second), *second);
    float denominator = fmaf(sqrtf(*second), step.second_correction, step.epsilon);
    return weight - fmaf(step.step_size, *first / denominator, step.decay * weight);
}

// One value's share of a hash that is a sum modulo 2^64, and so the same for any split and order.
SHARED_FORMULA uint64_t hash_term(uint64_t index, uint32_t bits) {
    return random_mix((index + 1) * 0x9e3779b97f4a7c15U ^ bits);
}

// One value's share of an exact sum of squares, in units of 2^-62. `scale` brings it below 1.
SHARED_FORMULA uint64_t square_term(float value, float scale) {
    float scaled = value * scale;
    return (uint64_t)(scaled * scaled * 0x1p62F);
}

// Close to normal with variance 1. It is a sum of four uniform integers, so every device agrees on it.
SHARED_FORMULA float initial_weight(uint64_t key, uint64_t index) {
    uint64_t bits = random_at(key, index);
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((float)sum - 2 * 65535.0F) * (1.7320508F / 65536);
}

// Sampling adds probabilities as integers, in units of 2^-40 of the likeliest, so that no sum
// depends on its order.
SHARED_FORMULA uint64_t integer_mass(float relative_probability) {
    return relative_probability > 0 ? (uint64_t)(relative_probability * 0x1p40F) : 0;
}

enum { RANK_ID_BITS = 22, RANK_BITS = 55 };

// Orders tokens from likeliest to least likely, ties by id. `distance` is the largest scaled logit
// less this token's. Past 64 a token has no mass, so its place does not matter.
SHARED_FORMULA uint64_t rank_key(float distance, int32_t id) {
    uint64_t steps = distance < 64 ? (uint64_t)(distance * 0x1p27F) : ((uint64_t)1 << 33) - 1;
    return steps << RANK_ID_BITS | (uint64_t)id;
}

// The least mass that top-p keeps out of `total`.
SHARED_FORMULA uint64_t nucleus_mass(uint64_t total, float top_p) {
    uint64_t mass = (uint64_t)((double)total * (double)top_p);
    return mass < 1 ? 1 : mass > total ? total : mass;
}
