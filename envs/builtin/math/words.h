// Runs of ASCII letters.
#pragma once

#include "envs/builtin/span.h"

// Empty unless the text begins with a letter.
TextSpan word_take(TextSpan *text);
// Moves past the next word that is no LaTeX command. False if there is none.
bool word_next(TextSpan *text, TextSpan *word);
// `words` are in lower case and parted by spaces. The word may be in any case.
bool word_is_among(TextSpan word, const char *words);
bool word_occurs(TextSpan text, const char *words);
