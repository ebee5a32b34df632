// What may follow a value without being part of it, in normalized LaTeX.
#pragma once

#include "envs/builtin/math/regex.h"

#define UNIT_SCALES "hundred|thousand|million|billion|trillion"
#define UNIT_PERCENT "percent|percentage|pct"
#define UNIT_OPERATIONS "squared|cubed|factorial|halves|thirds|fourths|fifths|tenths|hundredths"
// Words after a number that say what the number means.
#define UNIT_CHANGES_VALUE WORD(UNIT_SCALES "|" UNIT_PERCENT "|" UNIT_OPERATIONS "|and a half")

typedef struct {
    TextSpan value;
    int scale; // the power of ten that words such as "million" stand for
    bool is_percentage;
} Measure;

// Takes a unit off the end, if there is one. Only beside a bare number can one as short as the "m" of "5 m"
// be told from a variable, so that takes `short_units`.
Measure unit_strip(TextSpan text, bool short_units);
