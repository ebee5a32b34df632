// Gives the many ways of typesetting one answer a single spelling.
#pragma once

#include "envs/builtin/math/regex.h"

// In the result, words that were set as text stand between two of the first, and the second ends a row of a
// matrix.
#define LATEX_TEXT "`"
#define LATEX_ROW "#"
// The pattern of the commands that plain text writes without their backslash.
#define LATEX_BARE_COMMAND "(?<![A-Za-z\\\\])(?:pi|sqrt|(?:arc)?(?:sin|cos|tan)|cot|ln|log|exp)" WORD_END

// Normalized LaTeX.
typedef struct {
    TextSpan text;
    int sign; // what \pm stands for: 1, -1, or 0 where it may not appear
} Formula;

// Drops spacing, sizes, fonts, currency and degrees, and joins groups of digits. Semicolons, "and" and
// "or" become commas, and the arguments of \frac and \sqrt get braces. The caller frees the result.
Buffer latex_normalize(TextSpan text);

// Like span_eat_token, except that \in is not the start of \infty.
bool latex_eat(TextSpan *text, const char *token);
