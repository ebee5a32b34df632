// Arithmetic as Python writes it, for the calculator and for Countdown.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/rational.h"
#include "envs/builtin/span.h"

typedef struct {
    Rational exact; // while 64 bits hold it
    double real;
} Quantity;

// An error says what is wrong in words that a model can act on.
bool arithmetic_evaluate(TextSpan expression, Quantity *result, Error *error);
// An exact whole number in full, and any other to 12 significant digits.
void arithmetic_format(Quantity value, Buffer *out);
