// From rewards to what each token's loss is multiplied by.
#pragma once

#include "base/episode.h"
#include "trainer/settings.h"

typedef struct {
    double mean;
    double deviation; // unbiased; 0 for a single episode
} RewardSpread;

// Equal rewards give exactly their value, and exactly 0.
RewardSpread reward_spread(const Episode *episodes, int32_t count);

// Sets `advantage` to (reward - the group's mean) / (deviation + epsilon).
void assign_advantages(Episode *episodes, int32_t count, AdvantageScale scale, double epsilon);

// Sets `weight` for the episodes of one update. Weights carry the whole normalisation, so the
// gradient does not depend on how the update is cut into micro-batches.
void assign_weights(Episode *episodes, int32_t count, Aggregation aggregation, int32_t max_new_tokens);
