#include "tests/envs/attempts.h"

#include <string.h>

Attempt attempt_of(const char *completion, const char *answer) {
    return (Attempt){.completion = completion,
                     .completion_size = strlen(completion),
                     .answer = answer,
                     .answer_size = strlen(answer)};
}

double score_attempt(RewardSpec spec, Attempt attempt) {
    Error error;
    Reward *reward = reward_create(&spec, &(TaskSpec){0}, &error);
    REQUIRE(reward);
    double score = reward_score(reward, &attempt);
    reward_free(reward);
    return score;
}

double score_of(RewardSpec spec, const char *completion, const char *answer) {
    return score_attempt(spec, attempt_of(completion, answer));
}
