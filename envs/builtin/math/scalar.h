// Compares answers of one value, in normalized LaTeX: numbers, formulas and words.
#pragma once

#include "envs/builtin/math/formula.h"

// The pattern of a formula that may stand for a number, as counts are left as 2^{10} or \binom{10}{5}.
#define SCALAR_CLOSED_FORM "[\\^!]|binom"

// Without white space, and without the marks around words that were set as text.
bool scalar_same_text(TextSpan a, TextSpan b);
bool scalar_equal(Formula given, Formula expected);
