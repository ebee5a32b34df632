// Looks for the rows that a job's rewards are meant for.
#pragma once

#include "orchestrator/data/prompt_set.h"

// Refuses a name in `sources` that no row has, and a reward that applies to no row. Held-out rows count, also
// those that eval.prompts leaves out.
bool reward_sources_check(const Prompts *train, Error *error);
