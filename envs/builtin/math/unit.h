// What may follow a value without being part of it, in normalized LaTeX.
#pragma once

#include "envs/builtin/span.h"

typedef struct {
    TextSpan value;
    int scale; // the power of ten that a word such as "million" stands for
    bool is_percentage;
} Measure;

// Takes a unit off the end, if there is one. Only beside a bare number can one as short as the "m" of "5 m"
// be told from a variable, so that takes `short_units`.
Measure unit_strip(TextSpan text, bool short_units);
// Whether a word after a number says what the number means, as "million" and "squared" do.
bool unit_changes_value(TextSpan word);
