// Has Python look over the tests of a set's code rewards, for what only it can see.
#pragma once

#include "orchestrator/data/prompt_set.h"

// Refuses a row whose statements are not Python, or need a module or a part of pytest that is not there. That
// takes about a millisecond a row, so it stops after some thousands. A later such row fails its samples.
bool statement_tests_check(const PromptSet *set, Error *error);
