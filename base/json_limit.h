// A value takes up to a hundred times the memory of its text, so JSON from users is counted before it is
// built.
#pragma once

#include "base/fail.h"

#include <stddef.h>

enum { JSON_MAX_VALUES = 1 << 20 };

// Objects, lists, texts, numbers and the rest, at any depth. Keys do not count. The text may be broken.
size_t json_count_values(const char *text, size_t size);
// Refuses a count above JSON_MAX_VALUES, as in "the row holds more than", where `what` is "the row".
bool json_check_count(size_t values, const char *what, Error *error);
// Both of those.
bool json_check_size(const char *text, size_t size, const char *what, Error *error);
