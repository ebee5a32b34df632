// From rewards to what each token's loss is multiplied by.
#pragma once

#include "base/episode.h"
#include "trainer/settings.h"

typedef struct {
    double mean;
    double deviation; // unbiased; 0 for a single episode
    int32_t count;
} RewardSpread;

// Of the episodes that were scored; the mean of none is NaN. Equal rewards give exactly their value,
// and exactly 0.
RewardSpread reward_spread(const Episode *episodes, int32_t count);

// Whether a sample is compared with its group, and not with the whole step.
static inline bool advantage_compares_in_groups(const Algorithm *algorithm) {
    AdvantageKind kind = algorithm->advantage;
    return kind == ADVANTAGE_GROUP || kind == ADVANTAGE_LEAVE_ONE_OUT || kind == ADVANTAGE_TEACHER;
}

// For the episodes of a whole step. It sets `advantage`; where tokens differ, `advantages`, of which
// that is the mean; and for GAE, `returns`. In distillation, an episode that no teacher scored learns
// from its group's rewards.
void assign_advantages(Episode *episodes, int32_t count, const Algorithm *algorithm);

// Sets `weight` for the episodes of one update. Weights carry the whole normalisation, so the
// gradient does not depend on how the update is cut into micro-batches.
void assign_weights(Episode *episodes, int32_t count, const Algorithm *algorithm, int32_t max_new_tokens);

// Whether any token that counts has an advantage other than 0.
bool episode_has_advantage(const Episode *episode);
// Whether its loss and gradient are 0 under any weights, so that the trainer need not see it.
bool episode_is_inert(const Episode *episode, const Algorithm *algorithm);

// The sum, over sampled tokens, of the estimate of the sampler's KL divergence from the reference.
double episode_kl(const Episode *episode, const Algorithm *algorithm);

static inline float token_advantage(const Episode *episode, int32_t token) {
    return episode->advantages ? episode->advantages[token] : episode->advantage;
}
