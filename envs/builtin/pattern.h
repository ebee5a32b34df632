// Regular expressions over completions.
#pragma once

#include "base/fail.h"
#include "envs/builtin/span.h"

typedef struct Pattern Pattern;
typedef enum { MATCH_NONE, MATCH_FOUND, MATCH_GAVE_UP } Match;

Pattern *pattern_compile(const char *source, Error *error);
// NULL is fine.
void pattern_free(Pattern *pattern);

Match pattern_search(Pattern *pattern, TextSpan text);
// Gives the last match or, if the pattern has groups, its first group.
Match pattern_find_last(Pattern *pattern, TextSpan text, TextSpan *found);
