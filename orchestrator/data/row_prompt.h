// The prompt that a row of a set gives.
#pragma once

#include "orchestrator/data/prompt_set.h"

// The set's format, with the tools that this row has, and what its rewards need.
bool row_prompt_format(const PromptSet *set, const json_t *row, PromptFormat *format, Error *error);
bool row_prompt_build(const PromptSet *set, const json_t *row, Prompt *prompt, Error *error);
// The same for a row of the file, whose place is in any error.
bool row_prompt_read(const PromptSet *set, int64_t row, Prompt *prompt, Error *error);
