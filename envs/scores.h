// What a job's rewards made of one sample.
#pragma once

#include "envs/catalog.h"
#include "envs/spec.h"

typedef enum {
    RESULT_PENDING,
    RESULT_GIVEN,
    RESULT_NOT_APPLICABLE, // it was asked, and gave None
    RESULT_EXCLUDED,       // it is for other rows, and is not asked
    RESULT_FAILED
} RewardStatus;

// One reward's part.
typedef struct {
    RewardStatus kind;
    double value;      // before weighting; 0 unless it was given
    char *cause;       // of a failure
    json_t *traceback; // of a failure, as text; may be NULL
    json_t *extras;    // what else it said of the sample, by name; may be NULL
    json_t *metrics;   // what it logged for the whole call; only the call's first sample has them
} RewardResult;

typedef struct {
    RewardResult *results; // [count] one for each of the job's rewards
    int32_t count;
    char *fault;        // why its environment could not be opened, or NULL
    bool failed;        // one of the rewards did, or the reward model
    double model_score; // the reward model's, before weighting
} Scores;

Scores scores_create(int32_t rewards);
void scores_free(Scores *scores);

// For the calling_result of the sample's opening. If that failed, so will all of its rewards.
void scores_note_opening(Scores *scores, const json_t *result);
// Takes the replies to a batch of calls of reward_calls_add_sample, for `group[sample]`, and of
// reward_calls_add_group. They may hold anything: what is not a number or nil for each sample is a failure.
void scores_take(Scores *group, int32_t count, int32_t sample, const RewardSpec *rewards,
                 const Catalog *catalog, const json_t *replies);

int32_t scores_count(const Scores *scores, RewardStatus kind);
// False if none of the rewards applies, or if one failed and such samples are ignored.
bool scores_is_scored(const Scores *scores, bool ignores_failed);
// The weighted sum, in the job's order. 0 if any reward failed.
double scores_total(const Scores *scores, const RewardSpec *rewards);
// The text, less its middle if it has more than `most` bytes, for the caller to release.
json_t *scores_excerpt(const char *text, size_t size, size_t most);
// Adds "rewards", "extras" and "failures", each by the reward's name, where they have anything.
void scores_describe(const Scores *scores, const RewardSpec *rewards, json_t *line);
