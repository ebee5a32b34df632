// Arithmetic on single values that both back ends compile, so that they cannot drift apart.
#pragma once

#include "base/byte_float.h"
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

enum { LOG_RATIO_LIMIT = 20, KL_LIMIT = 10 };

// A part of a token's loss, and its derivative by the token's log-probability.
typedef struct {
    float value, d_logprob;
    bool clipped;
} LossTerm;

SHARED_FORMULA LossTerm clamped_ratio(float log_ratio, bool clamp) {
    float limit = clamp ? (float)LOG_RATIO_LIMIT : INFINITY, ratio = expf(clamped(log_ratio, -limit, limit));
    LossTerm term = {ratio, fabsf(log_ratio) > limit ? 0 : ratio, false};
    return term;
}

SHARED_FORMULA LossTerm surrogate_loss(float logprob, LossInputs input, LossSettings settings) {
    float minus_a = -input.advantage;
    LossTerm term = {minus_a * logprob, minus_a, false};
    if (settings.surrogate == SURROGATE_LIKELIHOOD)
        return term;
    LossTerm ratio = clamped_ratio(logprob - input.old_logprob + input.ratio_shift, settings.clamp);
    float held = clamped(ratio.value, 1 - settings.clip_low, 1 + settings.clip_high);
    if (settings.surrogate == SURROGATE_CLIPPED_WEIGHT) {
        LossTerm weighted = {term.value * held, minus_a * held, held != ratio.value};
        return weighted;
    }
    term.clipped = minus_a * held > minus_a * ratio.value;
    term.value = minus_a * (term.clipped ? held : ratio.value);
    if (settings.dual_clip != 0 && minus_a > 0 && term.value > minus_a * settings.dual_clip) {
        term.value = minus_a * settings.dual_clip;
        term.clipped = true;
    }
    term.d_logprob = term.clipped ? 0 : minus_a * ratio.d_logprob;
    return term;
}

// `distance` is the log-probability less the reference's.
SHARED_FORMULA LossTerm kl_estimate(float distance, KlEstimator estimator, bool clamp) {
    LossTerm k1 = {distance, 1, false}, k2 = {distance * distance / 2, distance, false};
    if (estimator != KL_K3)
        return estimator == KL_K1 ? k1 : k2;
    float log_limit = clamp ? (float)LOG_RATIO_LIMIT : INFINITY, limit = clamp ? (float)KL_LIMIT : INFINITY;
    float gap = clamped(-distance, -log_limit, log_limit), value = expm1f(gap) - gap;
    bool is_flat = fabsf(distance) > log_limit || value > limit;
    LossTerm k3 = {clamped(value, -limit, limit), is_flat ? 0 : -expm1f(gap), is_flat};
    return k3;
}

SHARED_FORMULA TokenLoss token_loss(TokenScore score, LossInputs input, LossSettings settings) {
    LossTerm sum = surrogate_loss(score.logprob, input, settings), kl = {0, 0, false};
    if (settings.kl_coef != 0) {
        kl = kl_estimate(score.logprob - input.reference_logprob, settings.kl_estimator, settings.clamp);
        if (settings.kl_times_ratio) {
            LossTerm ratio = clamped_ratio(score.logprob - input.old_logprob, settings.clamp);
            kl.d_logprob = kl.d_logprob * ratio.value + kl.value * ratio.d_logprob;
            kl.value *= ratio.value;
        }
        sum.value += settings.kl_coef * kl.value;
        sum.d_logprob += settings.kl_coef * kl.d_logprob;
    }
    if (settings.entropy_coef != 0)
        sum.value -= settings.entropy_coef * score.entropy;
    TokenLoss result = {input.weight * sum.value, input.weight * sum.d_logprob, kl.value, sum.clipped,
                        -input.weight * settings.entropy_coef};
    return result;
}

// Its probability is 0 in fp32, and unlike -∞ it gives 0 when multiplied by that.
#define LEAST_LOGPROB (-200.0F)

// By the scaled logit of a token with this log-probability.
SHARED_FORMULA float entropy_derivative(float logprob, float entropy) {
    return -expf(logprob) * (clamped(logprob, LEAST_LOGPROB, INFINITY) + entropy);
}

// PyTorch's AdamW, for one weight.
SHARED_FORMULA float adamw_update(float weight, float gradient, float *first, float *second, AdamStep step) {
    gradient *= step.gradient_scale;
    *first = fmaf(step.one_minus_beta1, gradient - *first, *first);
    *second = fmaf(step.one_minus_beta2, fmaf(gradient, gradient, -*second), *second);
    float denominator = fmaf(sqrtf(*second), step.second_correction, step.epsilon);
    return weight - fmaf(step.step_size, *first / denominator, step.decay * weight);
}

// The same with moments of one byte. They round at random, since a step changes them by less than a code.
SHARED_FORMULA float adamw_update_bytes(float weight, float gradient, uint8_t *first_code,
                                        uint8_t *second_code, AdamStep step, int64_t index) {
    float first = byte_float_value(*first_code, DTYPE_SIGNED8),
          second = byte_float_value(*second_code, DTYPE_UNSIGNED8);
    weight = adamw_update(weight, gradient, &first, &second, step);
    uint64_t bits = random_at(step.rounding_key, (uint64_t)index);
    *first_code = byte_float_code(first, DTYPE_SIGNED8, (uint32_t)bits % BYTE_FLOAT_STEP);
    *second_code = byte_float_code(second, DTYPE_UNSIGNED8, (uint32_t)(bits >> 32) % BYTE_FLOAT_STEP);
    return weight;
}

// One value's share of a hash that is a sum modulo 2^64, and so the same for any split and order.
SHARED_FORMULA uint64_t hash_term(uint64_t index, uint32_t bits) {
    return random_mix((index + 1) * 0x9e3779b97f4a7c15U ^ bits);
}

// They order magnitudes, with NaN above infinity.
SHARED_FORMULA uint32_t magnitude_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits & 0x7fffffffU;
}

// value × scale to the nearest integer, ties to even, or anything if no int32 holds that.
SHARED_FORMULA int32_t fixed_point(float value, float scale) {
#ifdef __CUDA_ARCH__
    return __float2int_rn(value * scale);
#else
    // Adding 2^23 rounds a smaller magnitude to a whole number, and unlike rintf, compilers vectorize it.
    const uint32_t two_to_23 = 0x4b000000, two_to_31 = 0x4f000000;
    float scaled = value * scale, size = 0, shift = 0;
    uint32_t bits = magnitude_bits(scaled);
    uint32_t size_bits = bits & -(uint32_t)(bits < two_to_31),
             shift_bits = two_to_23 & -(uint32_t)(bits < two_to_23);
    memcpy(&size, &size_bits, sizeof size);
    memcpy(&shift, &shift_bits, sizeof shift);
    return (int32_t)copysignf(size + shift - shift, scaled);
#endif
}

SHARED_FORMULA int32_t wrapping_add(int32_t sum, int32_t term) {
    return (int32_t)((uint32_t)sum + (uint32_t)term);
}

// Negative if adding `term` has wrapped around to give `sum`: then its sign is that of neither part.
SHARED_FORMULA int32_t wrap_sign(int32_t sum, int32_t term) {
    return ((int32_t)((uint32_t)sum - (uint32_t)term) ^ sum) & (term ^ sum);
}

SHARED_FORMULA int32_t carry_of(int32_t sum, int32_t term) {
    return wrap_sign(sum, term) >= 0 ? 0 : term > 0 ? 1 : -1;
}

// A sum that has wrapped around is right if its carries cancel, in whatever order its terms were added. These
// terms then cancel too, and if any sum is wrong their total is 0 only by a chance of about 2^-63.
SHARED_FORMULA uint64_t carry_term(int64_t index, int32_t carries) {
    return (uint64_t)carries * (hash_term((uint64_t)index, 0) | 1);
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
