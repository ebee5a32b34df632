// The controller holds all of a step's samples, and an evaluation's, in the memory of one host.
#pragma once

#include "orchestrator/spec/contradictions.h"

// Its key is NULL unless they would be too many or too long. Where the data is not known yet, give 0 for
// both.
Contradiction step_size_excess(const Job *job, int64_t eval_prompts, int32_t longest_prompt);
