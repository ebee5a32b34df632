// The code reward and the code tool.
#pragma once

#include "envs/builtin/code_blocks.h"
#include "envs/builtin/code_tests.h"
#include "envs/sandbox/sandbox.h"
#include "envs/task.h"

// 1 if the completion's program passes all of the row's tests, else 0. NaN, with the cause, if the program
// could not be started or the tests turn out not to run. `tests_key` may be NULL.
double code_score(Sandbox *sandbox, const Attempt *attempt, const char *tests_key, Error *error);

// Appends what the program printed and, unless it ended well, why it did not.
bool code_run_cell(Sandbox *sandbox, TextSpan source, Buffer *reply);
