// Answers that are marked as such: the inside of \boxed{} or \fbox{}, and the rest of the line after ####.
#pragma once

#include "envs/builtin/span.h"

enum { MAX_BOXES = 16 };

typedef struct {
    TextSpan parts[MAX_BOXES]; // several where boxes stand side by side
    int count;
} Marked;

// Finds the last one. Words after #### are a Markdown heading, unless `may_be_words`, they end the text and
// it has no other mark.
bool marks_find(TextSpan text, bool may_be_words, Marked *marked);
