#include "orchestrator/controller/collecting/dynamic_sampling.h"

static double merit_of(const Verdict *verdict, RewardList rewards) {
    double merit = 0;
    for (int32_t i = 0; !verdict->failed && i < rewards.count; i++)
        if (rewards.items[i].type != REWARD_LENGTH)
            merit += rewards.items[i].weight * verdict->marks[i].value;
    return merit;
}

bool dynamic_sampling_drops(const Cohort *cohort) {
    RewardList rewards = cohort->source->job->env.rewards;
    const Verdict *first = NULL;
    for (int32_t i = 0; i < cohort->count; i++) {
        if (cohort->episodes[i].unscored)
            continue;
        first = first ? first : &cohort->verdicts[i];
        if (merit_of(&cohort->verdicts[i], rewards) != merit_of(first, rewards))
            return false;
    }
    return true;
}
