#include "trainer/loss_inputs.h"

#include "trainer/advantages.h"

#include <math.h>

LossSettings loss_settings(const Algorithm *algorithm) {
    return (LossSettings){.surrogate = algorithm->surrogate,
                          .clip_low = (float)algorithm->clip_low,
                          .clip_high = (float)algorithm->clip_high,
                          .dual_clip = (float)algorithm->dual_clip,
                          .clamp = algorithm->clamp,
                          .kl_coef = algorithm->kl_in == KL_IN_LOSS ? (float)algorithm->kl : 0,
                          .kl_estimator = algorithm->kl_estimator,
                          .kl_times_ratio = algorithm->kl_times_ratio,
                          .entropy_coef = (float)algorithm->entropy};
}

bool episode_has_stale_weights(const Episode *episode, const Objective *objective) {
    return objective->algorithm->stale_weight != STALE_UNWEIGHTED &&
           episode_versions(episode).oldest < objective->version;
}

bool loss_inputs_need_logprobs(const Episode *episode, const Objective *objective) {
    return objective->algorithm->ratio != RATIO_TOKEN ||
           (!episode->start_logprobs && episode_has_stale_weights(episode, objective));
}

static double importance(double log_ratio, const Algorithm *algorithm) {
    double weight = exp(log_ratio);
    if (weight > algorithm->stale_limit)
        return algorithm->stale_excess == STALE_TRUNCATE ? algorithm->stale_limit : 0;
    return weight;
}

// Every surrogate is proportional to the advantage's size, so the weight goes into that.
static double weigh_stale(LossInputs *inputs, const Episode *episode, const Objective *objective) {
    const Algorithm *algorithm = objective->algorithm;
    double whole = 0, sum = 0;
    for (int32_t i = 0, at = 0; i < episode->completion_length; i++)
        if (!episode_is_given(episode, i))
            whole += (double)inputs[at++].old_logprob - episode->logprobs[i];
    for (int32_t i = 0; i < episode->completion_length; i++) {
        if (episode_is_given(episode, i))
            continue;
        double own = (double)inputs->old_logprob - episode->logprobs[i];
        double weight = importance(algorithm->stale_weight == STALE_BY_SEQUENCE ? whole : own, algorithm);
        inputs++->advantage *= (float)weight;
        sum += token_is_stale(episode, i, objective) ? weight : 0;
    }
    return sum;
}

// The sample's ratio stands in for each token's, while the gradient stays the token's own.
static void share_ratio(LossInputs *inputs, const float *logprobs, int32_t count, RatioKind kind) {
    double shared = 0;
    for (int32_t i = 0; i < count; i++)
        shared += logprobs[i] - inputs[i].old_logprob;
    if (kind == RATIO_SEQUENCE)
        shared /= count;
    for (int32_t i = 0; i < count; i++)
        inputs[i].ratio_shift = (float)(shared - (logprobs[i] - inputs[i].old_logprob));
}

double loss_inputs_fill(LossInputs *inputs, const Episode *episode, const float *logprobs,
                        const Objective *objective) {
    const float *reference = episode->reference_logprobs ? episode->reference_logprobs : episode->logprobs;
    bool weighs = episode_has_stale_weights(episode, objective);
    int32_t count = 0, stale = 0;
    for (int32_t i = 0; i < episode->completion_length; i++) {
        if (episode_is_given(episode, i))
            continue;
        float old = episode->logprobs[i];
        stale += token_is_stale(episode, i, objective);
        if (weighs && token_is_stale(episode, i, objective))
            old = episode->start_logprobs ? episode->start_logprobs[i] : logprobs[count];
        inputs[count++] = (LossInputs){old, reference[i], token_advantage(episode, i), episode->weight};
    }
    if (objective->algorithm->ratio != RATIO_TOKEN)
        share_ratio(inputs, logprobs, count, objective->algorithm->ratio);
    return weighs ? weigh_stale(inputs, episode, objective) : stale;
}
