// Where a job's prompts come from: the rows of a file, or a built-in task.
#pragma once

#include "orchestrator/assets.h"
#include "text/dataset.h"

typedef enum { PROMPTS_TRAIN, PROMPTS_EVAL } PromptUse;

typedef struct {
    const Job *job;
    const Assets *assets;
    PromptUse use;
    Dataset *dataset;     // NULL for a task
    VECTOR(int64_t) rows; // those that are not skipped
    int64_t count;        // of different prompts; a task has no end of them for training
    int32_t longest;      // in tokens
} Prompts;

// Builds every prompt once, so that a bad row stops the job before any work. Close the prompts after
// a failure too.
bool prompts_open(Prompts *prompts, const Job *job, const Assets *assets, PromptUse use, Error *error);
void prompts_close(Prompts *prompts);

// The job's prompt number `position`: a pure function of the job and its data.
Prompt prompts_at(const Prompts *prompts, int64_t position);
