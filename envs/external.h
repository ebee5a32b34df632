// Where the user's own reward or tool is, as a job gives it. Absent text is NULL.
#pragma once

#include "base/text_list.h"

#include <jansson.h>
#include <stdbool.h>

// Whose calling convention a Python reward follows.
typedef enum { STYLE_AUTO, STYLE_VERL, STYLE_TRL, STYLE_OPENRLHF } RewardStyle;
// As a job file spells them; NULL ends the list.
extern const char *const reward_style_names[];

typedef struct {
    char *path;      // a Python file, a program or a plug-in
    char *function;  // in that Python file; without one, a dotted name in an installed module
    TextList args;   // of a program
    json_t *options; // an object, or NULL
    RewardStyle style;
    bool threads; // a plain Python function may run on many threads at once
    char *url;
    int32_t retries; // of an HTTP request
} External;
