// One data file, with the way in which its rows become prompts.
#pragma once

#include "orchestrator/assets/assets.h"
#include "text/dataset.h"

typedef enum {
    PROMPTS_TRAIN,
    PROMPTS_EVAL,
    PROMPTS_GIVEN // rows that bring their completions, to be scored
} PromptUse;

typedef struct {
    const Job *job;
    const Assets *assets; // NULL leaves prompts without ids
    char *name;
    PromptFormat format;
    RowKeys keys;            // the columns that the format and the built-in rewards read
    Dataset *dataset;        // NULL for a task
    int64_t count;           // of the rows that are used
    VECTOR(int32_t) skipped; // the rows that are left out, ascending
} PromptSet;

// It takes `name`, and has no rows yet. `given` holds what the set has in place of the job's settings.
PromptSet prompt_set_create(const Job *job, const Assets *assets, PromptUse use, const JobSet *given,
                            char *name);
bool prompt_set_open(PromptSet *set, const char *location, Error *error);
void prompt_set_free(PromptSet *set);

// The row that gives the set's prompt number `index`.
int64_t prompt_set_row(const PromptSet *set, int64_t index);
// The set's format, with the tools that this row has, and what its rewards need.
bool prompt_set_format(const PromptSet *set, const json_t *row, PromptFormat *format, Error *error);
bool prompt_set_build(const PromptSet *set, const json_t *row, Prompt *prompt, Error *error);
// The same for a row of the file, whose place is in any error.
bool prompt_set_read(const PromptSet *set, int64_t row, Prompt *prompt, Error *error);

// Refuses a row whose samples could not be scored.
bool prompt_set_check_scorable(const PromptSet *set, const json_t *row, Error *error);
// The most tokens that a prompt may have.
int32_t prompt_set_limit(const PromptSet *set);
// Refuses a prompt that is too long for the job or the model, or whose given completion is.
bool prompt_set_check_length(const PromptSet *set, const Prompt *prompt, Error *error);
