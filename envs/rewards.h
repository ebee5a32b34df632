// The built-in rewards. docs/rewards.md says what each one gives.
#pragma once

#include "base/fail.h"
#include "base/text_list.h"
#include "envs/external.h"
#include "envs/sandbox/spec.h"
#include "envs/task.h"
#include "text/data/row.h"

typedef enum {
    REWARD_MATH,
    REWARD_REGEX,
    REWARD_TASK,
    REWARD_EXACT,
    REWARD_LENGTH,
    REWARD_COUNTDOWN,
    REWARD_CODE,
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
    TextList sources;      // empty for all
    char *pattern;         // regex, exact
    bool strict;           // math: only a marked answer counts
    bool ignore_case;      // exact
    int32_t buffer_tokens; // length; below 1, a fifth of the limit
    char *tests_key;       // code
    SandboxSpec sandbox;   // code
    External external;
} RewardSpec;

static inline bool reward_is_builtin(const RewardSpec *spec) {
    return spec->type < REWARD_PYTHON;
}

static inline bool reward_is_python(const RewardSpec *spec) {
    return spec->type == REWARD_PYTHON || spec->type == REWARD_ENVIRONMENT;
}

// Whether a built-in reward reads Attempt.row, which costs time to send.
bool reward_needs_row(const RewardSpec *spec);
// Whether it must see where a completion's reasoning ends.
bool reward_needs_reasoning_tags(const RewardSpec *spec, TaskKind task);

// As a job file spells them, by RewardType; NULL ends the list.
extern const char *const reward_type_names[];

// Whether a row that it applies to must hold an answer.
bool reward_needs_answer(const RewardSpec *spec);

// Whether a row of the data holds what the built-in rewards read, other than its answer.
bool rewards_check_row(const RewardSpec *specs, int32_t count, const json_t *row, Error *error);
// Adds the columns that the check reads.
void rewards_add_keys(const RewardSpec *specs, int32_t count, RowKeys *keys);

// Refuses a bad pattern, or a type that does not suit the task. It starts no process.
bool reward_check(const RewardSpec *spec, const TaskSpec *task, Error *error);

// A reward that is ready to score. It serves one thread.
typedef struct Reward Reward;

// NULL if reward_check fails, or it cannot work on this host. The spec's texts outlive it.
Reward *reward_create(const RewardSpec *spec, const TaskSpec *task, Error *error);
// Unweighted. NaN if there is no telling, as when a pattern runs into its limit on work.
double reward_score(Reward *reward, const Attempt *attempt);
// Why reward_score gave NaN.
const char *reward_trouble(const Reward *reward);
void reward_free(Reward *reward);
