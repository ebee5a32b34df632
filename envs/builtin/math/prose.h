// Picks the maths out of running text, whether or not it stands between dollars.
#pragma once

#include "envs/builtin/span.h"

typedef struct {
    TextSpan text;
    const char *result; // what follows its last "=" outside dollars and brackets; else its start
} Mention;

// Moves past the next number or formula, which is taken whole: "2\sqrt{3}" and "5^2" mention no 3 and no 2.
bool prose_next_mention(TextSpan *text, Mention *mention);
