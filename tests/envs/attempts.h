// Short ways to score a text.
#pragma once

#include "envs/rewards.h"

Attempt attempt_of(const char *completion, const char *answer);
// For a job with no task.
double score_attempt(RewardSpec spec, Attempt attempt);
double score_of(RewardSpec spec, const char *completion, const char *answer);
