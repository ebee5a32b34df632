// The built-in rewards. docs/rewards.md says what each one gives.
#pragma once

#include "base/fail.h"
#include "envs/external.h"
#include "envs/task.h"

typedef enum {
    REWARD_MATH,
    REWARD_REGEX,
    REWARD_TASK,
    // The types from here on are not built in.
    REWARD_PYTHON,
    REWARD_HTTP,
    REWARD_PROGRAM,
    REWARD_PLUGIN,
    REWARD_ENVIRONMENT,
} RewardType;

typedef struct {
    RewardType type;
    char *name; // unique in its job
    double weight;
    char *pattern; // regex
    bool strict;   // math: only a marked answer counts
    External external;
} RewardSpec;

static inline bool reward_is_builtin(const RewardSpec *spec) {
    return spec->type < REWARD_PYTHON;
}

// Whether a built-in reward reads Attempt.row, which costs time to send.
bool reward_needs_row(const RewardSpec *spec);

// As a job file spells them, by RewardType; NULL ends the list.
extern const char *const reward_type_names[];

// Whether every row of the data must hold an answer.
bool rewards_need_answer(const RewardSpec *specs, int32_t count);

// A reward that is ready to score. It serves one thread.
typedef struct Reward Reward;

// NULL for a bad pattern, or a type that does not suit the task. It keeps neither argument.
Reward *reward_create(const RewardSpec *spec, const TaskSpec *task, Error *error);
// Unweighted. NaN if there is no telling, as when a pattern runs into its limit on work.
double reward_score(Reward *reward, const Attempt *attempt);
void reward_free(Reward *reward);
