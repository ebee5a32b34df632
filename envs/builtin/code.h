// The code reward and the code tool.
#pragma once

#include "envs/sandbox/sandbox.h"
#include "text/data/row.h"

#include <jansson.h>

// The last fenced block of Python, or else all of the text.
TextSpan code_find(TextSpan completion);

// A row's tests, which the caller releases: text, or an object of `inputs` and `outputs`. `key` may be NULL.
json_t *code_read_tests(const json_t *row, const char *key, Error *error);

// Adds the columns that code_read_tests may read.
void code_add_keys(RowKeys *keys, const char *key);

// 1 if the program passes all of those tests, else 0. NaN if it could not be started.
double code_score(Sandbox *sandbox, TextSpan source, const json_t *tests);

// Appends what the program printed and, unless it ended well, why it did not.
bool code_run_cell(Sandbox *sandbox, TextSpan source, Buffer *reply);
