#include "trainer/advantages.h"

#include <math.h>

RewardSpread reward_spread(const Episode *episodes, int32_t count) {
    // Measured from the first reward: a plain mean of equal rewards need not equal them, and the
    // division by a deviation near 0 would blow that rounding up.
    double origin = episodes[0].reward, sum = 0, squares = 0;
    for (int32_t i = 0; i < count; i++)
        sum += episodes[i].reward - origin;
    double mean = origin + sum / count;
    for (int32_t i = 0; i < count; i++)
        squares += (episodes[i].reward - mean) * (episodes[i].reward - mean);
    return (RewardSpread){mean, count > 1 ? sqrt(squares / (count - 1)) : 0};
}

void assign_advantages(Episode *episodes, int32_t count, AdvantageScale scale, double epsilon) {
    RewardSpread batch = reward_spread(episodes, count);
    for (int32_t first = 0, end; first < count; first = end) {
        end = episodes_group_end(episodes, count, first);
        RewardSpread group = reward_spread(episodes + first, end - first);
        double deviation = scale == SCALE_BY_GROUP ? group.deviation : batch.deviation;
        double divisor = scale == SCALE_NONE ? 1 : deviation + epsilon;
        for (int32_t i = first; i < end; i++)
            episodes[i].advantage = divisor > 0 ? (float)((episodes[i].reward - group.mean) / divisor) : 0;
    }
}

void assign_weights(Episode *episodes, int32_t count, Aggregation aggregation, int32_t max_new_tokens) {
    double tokens = 0;
    for (int32_t i = 0; i < count; i++)
        tokens += episodes[i].completion_length;
    for (int32_t i = 0; i < count; i++) {
        double length =
            aggregation == AGGREGATE_SEQUENCE_MEAN ? episodes[i].completion_length : max_new_tokens;
        episodes[i].weight = (float)(1 / (aggregation == AGGREGATE_TOKEN_MEAN ? tokens : count * length));
    }
}
