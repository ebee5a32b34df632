// A set is one data file, with the way in which its rows become prompts.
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

// All that a job has for one use. prompts.h opens them.
typedef struct {
    const Job *job;
    const Assets *assets;
    PromptUse use;
    VECTOR(PromptSet) sets; // a task has one, with no file
    double *weights;        // [sets]; NULL if the sets are joined end to end
    int64_t count;          // of different prompts; a task has no end of them for training
    int32_t longest;        // no prompt has more tokens; exact unless a set is large (data/survey.h)
    uint64_t hash;          // of the rows; 0 for a task
    json_t *columns;        // a null for each that a row of the sets has; NULL if nothing needs them
} Prompts;

// It takes `name`, and has no rows yet. `given` holds what the set has in place of the job's settings.
PromptSet prompt_set_create(const Job *job, const Assets *assets, PromptUse use, const JobSet *given,
                            char *name);
PromptSet prompt_set_of_list(const Job *job, const Assets *assets, PromptUse use, const SetList *sets,
                             int32_t index);
// For PROMPTS_GIVEN. It has the name and the keys of the job's set that the file is, or else of the only one
// to train on.
PromptSet prompt_set_of_file(const Job *job, const Assets *assets, const char *location);
bool prompt_set_open(PromptSet *set, const char *location, Error *error);
void prompt_set_free(PromptSet *set);

// The row that gives the set's prompt number `index`.
int64_t prompt_set_row(const PromptSet *set, int64_t index);

// The most tokens that a prompt may have.
int32_t prompt_set_limit(const PromptSet *set);
// Refuses a prompt that is too long for the job or the model, or whose given completion is.
bool prompt_set_check_length(const PromptSet *set, const Prompt *prompt, Error *error);
