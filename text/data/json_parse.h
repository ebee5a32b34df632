// Reads JSON as Python writes it. Unlike Jansson's reader it can check a value without building it, and
// build only some of an object's members, which is what makes a large file quick to open.
//
// NaN and the infinities become null. An integer beyond 64 bits becomes its digits, as text.
#pragma once

#include "text/data/window.h"

#include <jansson.h>

enum { JSON_PARSE_MAX_DEPTH = 2048 };

// Moves `text` past one value, or to what is wrong with it. `out` may be NULL, to check alone. Of an
// outermost object, it builds the members that `keys` lead into (see row_keys_need).
bool json_parse(Stretch *text, const char *const *keys, json_t **out, Error *error);

void json_skip_space(Stretch *text);
// Says what was expected at the start of `text`, with a hint if a common slip is there. It is false.
bool json_expected(Stretch text, const char *what, Error *error);
