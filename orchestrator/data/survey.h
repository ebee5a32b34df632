// Checks every row of a set before a job starts: which are bad, which too long, and how long the longest is.
//
// Tokenizing is the dearest part. So beyond a set's first rows, a prompt is tokenized only if its bound
// (text/prompt_bound.h) is so high that its exact length could change something.
#pragma once

#include "orchestrator/data/prompt_set.h"

// Sets `count` and `skipped`, to use no more than the first `wanted` rows that fit. No prompt has more tokens
// than `longest`, which for a large set may be up to job_sizes_longest_allowed of the true figure. The error
// is that of the first bad row. Nothing depends on the number of threads.
bool survey_set(PromptSet *set, int64_t wanted, int32_t *longest, Error *error);
