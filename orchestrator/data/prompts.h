// Where a job's prompts come from: the rows of its data sets, or a built-in task.
#pragma once

#include "orchestrator/data/prompt_set.h"

// Checks every row, so that a bad one stops the job before any work. Close the prompts after a failure too.
// Without `assets` the prompts have no ids, and their lengths are not known.
bool prompts_open(Prompts *prompts, const Job *job, const Assets *assets, PromptUse use, Error *error);
// Only the files, with no look at their rows.
bool prompts_open_unchecked(Prompts *prompts, const Job *job, PromptUse use, Error *error);
// The job's kind of rows from another file, all of them and in order. A row may lack a prompt, and a prompt
// may have any length. Without `assets` the prompts have no ids.
bool prompts_open_file(Prompts *prompts, const Job *job, const Assets *assets, const char *location,
                       Error *error);
void prompts_close(Prompts *prompts);

// The job's prompt number `position`: a pure function of the job and its data.
Prompt prompts_at(const Prompts *prompts, int64_t position);
// The same, where a failure is not fatal and leaves the prompt empty. Threads may share the prompts.
bool prompts_read(const Prompts *prompts, int64_t position, Prompt *prompt, Error *error);
// The set that it comes from.
const PromptSet *prompts_set_at(const Prompts *prompts, int64_t position);
// Puts the place of that prompt's row before the error. It is false.
bool prompts_blame(const Prompts *prompts, int64_t position, Error *error);
