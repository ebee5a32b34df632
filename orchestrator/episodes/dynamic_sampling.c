#include "orchestrator/episodes/dynamic_sampling.h"

#include <math.h>

static double merit_of(const Scores *scores, RewardList rewards) {
    double merit = 0;
    for (int32_t i = 0; i < rewards.count; i++)
        if (rewards.items[i].type != REWARD_LENGTH)
            merit += rewards.items[i].weight * scores->results[i].value;
    return merit;
}

bool dynamic_sampling_drops(const PromptGroup *group) {
    const JobEnv *env = &group->source->job->env;
    double least = INFINITY, most = -INFINITY;
    bool has_failure = false;
    for (int32_t i = 0; i < group->count; i++) {
        if (group->episodes[i].unscored)
            continue;
        has_failure |= group->scores[i].failed;
        if (group->scores[i].failed)
            continue;
        double merit = merit_of(&group->scores[i], env->rewards);
        least = fmin(least, merit);
        most = fmax(most, merit);
    }
    if (has_failure) {
        least = fmin(least, 0);
        most = fmax(most, env->on_failure == JOB_FAILURE_LOWEST ? least : 0);
    }
    return least >= most;
}
