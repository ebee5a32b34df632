// Takes rows that bring their completions through a pool, as a job would take samples: it opens their
// environments, makes the tool calls that they hold, and asks for their rewards.
#pragma once

#include "envs/pool/pool.h"
#include "envs/scores.h"
#include "orchestrator/data/prompt_set.h"
#include "text/prompt.h"

typedef struct {
    Prompt prompt;
    const json_t *messages; // its completion, if that is not text
    Buffer text;
    TokenList ids;
    size_t next_message; // whose calls have not been made
    json_t *results;     // of its opening and its calls
    bool is_opening, is_judging;
} GivenSample;

// Neighbouring rows of one prompt. All zeros is an empty one.
typedef struct {
    int64_t first_row; // also the tag of its tickets
    VECTOR(GivenSample) samples;
    VECTOR(Scores) scores;
    int32_t judging; // samples whose calls have all been made
    int32_t owed;    // answers
} Rehearsal;

// Refuses a row without a completion.
bool rehearsal_check_row(const json_t *row, Error *error);
// Whether a checked row differs from the rehearsal's only in its completion.
bool rehearsal_fits(const Rehearsal *rehearsal, const json_t *row);
// Takes over the prompt of a checked row.
void rehearsal_add(Rehearsal *rehearsal, const PromptSet *set, Prompt prompt);
void rehearsal_free(Rehearsal *rehearsal);

// It has its scores once nothing is owed.
void rehearsal_begin(Rehearsal *rehearsal, const Job *job, EnvPool *pool);
// For the replies to a ticket with its tag.
void rehearsal_take(Rehearsal *rehearsal, const Job *job, EnvPool *pool, int32_t item, const json_t *replies);
