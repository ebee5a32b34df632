// Turns samples into calls of a job's rewards.
#pragma once

#include "envs/catalog.h"
#include "envs/pool/call_batch.h"
#include "envs/scores.h"
#include "envs/spec.h"
#include "text/prompt.h"

typedef struct {
    int64_t episode;        // unique among those under way
    const Buffer *text;     // without special tokens
    const Buffer *raw_text; // with them; needed only if reward_calls_need_raw_text
    const json_t *messages; // the model's and the tools'; NULL for a single turn
    // The prompt with what its environment's reset added. Both are NULL if that added nothing.
    const json_t *prompt_messages;
    const char *prompt;
    const int32_t *ids; // [count]
    int32_t count;
    bool is_cut; // at the limit on tokens
} ScoreSample;

// One prompt with some of its samples.
typedef struct {
    const Prompt *prompt;
    int32_t step, steps; // trained so far, and in all
    double epoch;        // passes over the training rows in those steps
    int32_t max_new_tokens;
    const ScoreSample *samples;
    int32_t count;
    const Scores *scores; // of any of the samples: the rewards that it excludes are not called
} ScoreRequest;

// Whether any reward reads the raw text, and with it the prompt's messages, or the prompt's row.
bool reward_calls_need_raw_text(const EnvSpec *spec);
bool reward_calls_need_row(const EnvSpec *spec);

// Adds a call of each reward that takes a sample at a time, for a request with one.
void reward_calls_add_sample(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                             const ScoreRequest *request);
// Adds a call of each reward that takes groups.
void reward_calls_add_group(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                            const ScoreRequest *request);
