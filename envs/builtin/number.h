// Numbers as people write them. One that is too long for a Rational is read whole, and its value is unknown.
// Each function leaves the text as it was if it does not begin with such a number.
#pragma once

#include "envs/builtin/rational.h"
#include "envs/builtin/span.h"

typedef enum { DIGITS_PLAIN, DIGITS_GROUPED } DigitStyle;

// 12, 1.5 or .5, and where digits are grouped, 1,234.5 or 1{,}234.5
bool number_eat_decimal(TextSpan *text, DigitStyle style, Rational *value);
// Scales the value if e3 or E-3 follows.
bool number_eat_exponent(TextSpan *text, Rational *value);
