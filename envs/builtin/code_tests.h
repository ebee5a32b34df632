// Reads a row's tests for the code reward, in the shapes that public sets give them.
#pragma once

#include "text/data/row.h"

// An object that the caller releases, or NULL for tests that cannot be run. `key` may be NULL. It has one of:
//   `statements`, a text, and perhaps the `entry` point that they check;
//   `inputs` and `outputs`, lists of texts, for a script;
//   the same with the name of a `function`, as python/baton/sandbox/calls.py reads them.
json_t *code_read_tests(const json_t *row, const char *key, Error *error);

// Adds the columns that code_read_tests may read.
void code_add_keys(RowKeys *keys, const char *key);
