// Gives the many ways of typesetting one answer a single spelling.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/span.h"

// Words that were set as text stand between these in the result.
#define LATEX_TEXT "`"
// Plain text writes these without their backslash.
#define LATEX_BARE_COMMANDS "pi sqrt sin cos tan cot ln log exp"

// Drops spacing, sizes, fonts, currency and degrees, and joins groups of digits. Semicolons, "and" and
// "or" become commas, and the arguments of \frac and \sqrt get braces.
void latex_normalize(TextSpan text, Buffer *out);

// Like span_eat_token, except that \in is not the start of \infty.
bool latex_eat(TextSpan *text, const char *token);
