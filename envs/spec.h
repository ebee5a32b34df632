// All that environment workers must know of a job.
#pragma once

#include "envs/rewards.h"
#include "envs/tools.h"

typedef struct {
    const RewardSpec *rewards;
    int32_t reward_count;
    const ToolSpec *tools;
    int32_t tool_count;
    TaskSpec task;
    const char *python; // may be NULL
    double timeout, start_timeout;
    bool needs_scores; // the job has nothing else to learn from
} EnvSpec;
