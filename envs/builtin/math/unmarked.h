// Final answers that have no mark: what follows "The answer is" or "Answer:", or else the last value.
#pragma once

#include "envs/builtin/span.h"

// What kind of answer to look for. It never depends on the value, so it picks no right guess out of several.
typedef struct {
    bool has_digits, is_equation;
} AnswerKind;

// Only a statement that leaves no doubt, such as may correct an earlier box.
bool unmarked_find_firm(TextSpan text, AnswerKind kind, TextSpan *answer);
bool unmarked_find(TextSpan text, AnswerKind kind, TextSpan *answer);
