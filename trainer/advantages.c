#include "trainer/advantages.h"

#include "base/integers.h"
#include "base/memory.h"
#include "kernels/formulas.h"

// Of the episodes that were scored. `values` stand for their rewards.
static RewardSpread spread_of(const Episode *episodes, const double *values, int32_t count) {
    // Measured from the first value: a plain mean of equal rewards need not equal them, and the
    // division by a deviation near 0 would blow that rounding up.
    double origin = NAN, sum = 0, squares = 0;
    int32_t scored = 0;
    for (int32_t i = 0; i < count; i++) {
        if (episodes[i].unscored)
            continue;
        origin = scored++ == 0 ? values[i] : origin;
        sum += values[i] - origin;
    }
    double mean = origin + sum / scored;
    for (int32_t i = 0; i < count; i++)
        squares += episodes[i].unscored ? 0 : (values[i] - mean) * (values[i] - mean);
    return (RewardSpread){mean, scored > 1 ? sqrt(squares / (scored - 1)) : 0, scored};
}

RewardSpread reward_spread(const Episode *episodes, int32_t count) {
    double *rewards = NEW(double, count);
    for (int32_t i = 0; i < count; i++)
        rewards[i] = episodes[i].reward;
    RewardSpread spread = spread_of(episodes, rewards, count);
    free(rewards);
    return spread;
}

static double token_kl(const Episode *episode, int32_t token, const Algorithm *algorithm) {
    float distance = episode->logprobs[token] - episode->reference_logprobs[token];
    return kl_estimate(distance, algorithm->kl_estimator, algorithm->clamp).value;
}

double episode_kl(const Episode *episode, const Algorithm *algorithm) {
    double sum = 0;
    for (int32_t i = 0; i < episode->completion_length; i++)
        if (!episode_is_given(episode, i))
            sum += token_kl(episode, i, algorithm);
    return sum;
}

static bool pays_for_kl(const Algorithm *algorithm) {
    return algorithm->kl > 0 && algorithm->kl_in == KL_IN_REWARD;
}

// Lowers the values of episodes that rank last to the least of the others that were scored.
static void cap_failures(const Episode *episodes, double *values, int32_t count) {
    double least = INFINITY;
    for (int32_t i = 0; i < count; i++)
        if (!episodes[i].unscored && !episodes[i].ranks_last)
            least = fmin(least, values[i]);
    for (int32_t i = 0; i < count; i++)
        if (episodes[i].ranks_last && values[i] > least)
            values[i] = least;
}

static void compare_in_groups(Episode *episodes, int32_t count, const Algorithm *algorithm) {
    double *rewards = NEW(double, count);
    for (int32_t i = 0; i < count; i++)
        rewards[i] = episodes[i].reward -
                     (pays_for_kl(algorithm) ? algorithm->kl * episode_kl(&episodes[i], algorithm) : 0);
    for (int32_t first = 0, end; first < count; first = end) { // a failure may have paid less for KL
        end = episodes_group_end(episodes, count, first);
        cap_failures(episodes + first, rewards + first, end - first);
    }
    RewardSpread batch = spread_of(episodes, rewards, count);
    for (int32_t first = 0, end; first < count; first = end) {
        end = episodes_group_end(episodes, count, first);
        RewardSpread group = spread_of(episodes + first, rewards + first, end - first);
        double divisor = 1;
        if (algorithm->advantage_scale == SCALE_BY_GROUP)
            divisor = group.deviation + algorithm->advantage_epsilon;
        if (algorithm->advantage_scale == SCALE_BY_BATCH)
            divisor = batch.deviation + algorithm->advantage_epsilon;
        if (algorithm->advantage == ADVANTAGE_LEAVE_ONE_OUT)
            divisor *= (double)(group.count - 1) / LARGER(group.count, 1);
        for (int32_t i = first; i < end; i++)
            episodes[i].advantage =
                divisor > 0 && !episodes[i].unscored ? (float)((rewards[i] - group.mean) / divisor) : 0;
    }
    free(rewards);
}

static float *renew(float **values, const Episode *episode) {
    free(*values);
    return *values = NEW(float, episode->completion_length);
}

// GAE. With no critic every value is 0, and it is the discounted return. The reward comes with the
// last sampled token, and given tokens take no time.
static void discount(Episode *episode, const Algorithm *algorithm) {
    float *advantages = renew(&episode->advantages, episode);
    float *returns = episode->values ? renew(&episode->returns, episode) : NULL;
    double advantage = 0, future = episode->reward;
    for (int32_t i = episode->completion_length - 1; i >= 0; i--) {
        if (episode_is_given(episode, i))
            continue;
        double value = episode->values ? episode->values[i] : 0;
        double cost = pays_for_kl(algorithm) ? algorithm->kl * token_kl(episode, i, algorithm) : 0;
        if (!episode->unscored)
            advantage = future - cost - value + algorithm->gamma * algorithm->lambda * advantage;
        future = algorithm->gamma * value;
        advantages[i] = (float)advantage;
        if (returns)
            returns[i] = (float)(advantage + value);
    }
}

// A discount, KL or a critic's low values can put a failure ahead, though its reward is the lowest. All of
// its tokens move alike, and the critic's returns stay as they are.
static void cap_discounted_failures(Episode *episodes, int32_t count) {
    double *means = NEW(double, count);
    for (int32_t i = 0; i < count; i++)
        means[i] = episodes[i].advantage;
    cap_failures(episodes, means, count);
    for (int32_t i = 0; i < count; i++) {
        Episode *episode = &episodes[i];
        float excess = episode->advantage - (float)means[i];
        for (int32_t token = 0; excess > 0 && token < episode->completion_length; token++)
            if (!episode_is_given(episode, token))
                episode->advantages[token] -= excess;
        episode->advantage = (float)means[i];
    }
    free(means);
}

static void follow_teacher(Episode *episode) {
    float *advantages = renew(&episode->advantages, episode);
    for (int32_t i = 0; i < episode->completion_length; i++)
        if (!episode_is_given(episode, i))
            advantages[i] = episode->teacher_logprobs[i] - episode->logprobs[i];
}

static bool is_masked(const Episode *episode, const Algorithm *algorithm) {
    return algorithm->mask_cut && episode->ending == ENDING_LENGTH;
}

static bool has_advantage(const Episode *episode) {
    return !episode->unscored || episode->teacher_logprobs;
}

// Of the advantages of sampled tokens, less `origin`.
typedef struct {
    double count, sum, squares;
} Moments;

static void add_moments(Moments *moments, const Episode *episode, double origin) {
    for (int32_t i = 0; i < episode->completion_length; i++) {
        if (episode_is_given(episode, i))
            continue;
        double distance = token_advantage(episode, i) - origin;
        moments->count++;
        moments->sum += distance;
        moments->squares += distance * distance;
    }
}

static Moments moments_of(const Episode *episodes, int32_t count, const Algorithm *algorithm, double origin) {
    Moments moments = {0};
    for (int32_t i = 0; i < count; i++)
        if (has_advantage(&episodes[i]) && !is_masked(&episodes[i], algorithm))
            add_moments(&moments, &episodes[i], origin);
    return moments;
}

static void whiten(Episode *episodes, int32_t count, const Algorithm *algorithm) {
    Moments plain = moments_of(episodes, count, algorithm, 0);
    double mean = plain.sum / fmax(plain.count, 1);
    double variance = moments_of(episodes, count, algorithm, mean).squares / fmax(plain.count - 1, 1);
    double deviation = sqrt(variance + algorithm->advantage_epsilon),
           scale = deviation > 0 ? 1 / deviation : 0;
    for (Episode *episode = episodes; episode < episodes + count; episode++) {
        if (!has_advantage(episode))
            continue;
        episode->advantage = (float)((episode->advantage - mean) * scale);
        for (int32_t i = 0; episode->advantages && i < episode->completion_length; i++)
            if (!episode_is_given(episode, i))
                episode->advantages[i] = (float)((episode->advantages[i] - mean) * scale);
    }
}

void assign_advantages(Episode *episodes, int32_t count, const Algorithm *algorithm) {
    AdvantageKind kind = algorithm->advantage;
    bool is_discounted = kind == ADVANTAGE_RETURN || kind == ADVANTAGE_GAE;
    if (advantage_compares_in_groups(algorithm))
        compare_in_groups(episodes, count, algorithm);
    for (Episode *episode = episodes; episode < episodes + count; episode++) {
        if (kind == ADVANTAGE_ONE)
            episode->advantage = 1;
        else if (is_discounted)
            discount(episode, algorithm);
        else if (episode->teacher_logprobs)
            follow_teacher(episode);
        if (episode->advantages) {
            Moments own = {0};
            add_moments(&own, episode, 0);
            episode->advantage = (float)(own.sum / own.count);
        }
    }
    if (is_discounted)
        cap_discounted_failures(episodes, count);
    if (algorithm->advantage_scale == SCALE_WHITEN)
        whiten(episodes, count, algorithm);
}

void assign_weights(Episode *episodes, int32_t count, const Algorithm *algorithm, int32_t max_new_tokens) {
    double tokens = 0;
    for (int32_t i = 0; i < count; i++)
        tokens += is_masked(&episodes[i], algorithm) ? 0 : episode_sampled_length(&episodes[i]);
    for (Episode *episode = episodes; episode < episodes + count; episode++) {
        const double divisors[] = {[AGGREGATE_TOKEN_MEAN] = tokens,
                                   [AGGREGATE_SEQUENCE_MEAN] =
                                       (double)count * episode_sampled_length(episode),
                                   [AGGREGATE_CONSTANT] = (double)count * max_new_tokens,
                                   [AGGREGATE_SEQUENCE_SUM] = count};
        episode->weight = is_masked(episode, algorithm) ? 0 : (float)(1 / divisors[algorithm->aggregation]);
    }
}

bool episode_has_advantage(const Episode *episode) {
    for (int32_t i = 0; episode->weight != 0 && i < episode->completion_length; i++)
        if (!episode_is_given(episode, i) && token_advantage(episode, i) != 0)
            return true;
    return false;
}

bool episode_is_inert(const Episode *episode, const Algorithm *algorithm) {
    bool has_kl_term = algorithm->kl > 0 && algorithm->kl_in == KL_IN_LOSS;
    return !has_kl_term && algorithm->entropy == 0 && !episode->returns && !episode_has_advantage(episode);
}
