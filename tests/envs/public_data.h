// Published data sets, from the folder that BATON_TEST_DATA names.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// Says so if it is missing.
bool public_data_has(const char *set);
// The rows of a JSONL file, as an array that the caller releases.
json_t *public_rows(const char *name);
// Whether BATON_TEST_LONG asks for all of a set in place of a sample.
bool wants_long_tests(void);
