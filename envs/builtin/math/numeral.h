// Numbers that need no working out, of any length, in normalized LaTeX.
#pragma once

#include "envs/builtin/math/amount.h"
#include "envs/builtin/math/latex.h"

typedef struct {
    Amount value;
    int places; // after the point, without zeros at the end; -1 unless it is written as digits alone
} Numeral;

// 12, 1.5, .5 or 0.1\overline{6}. The text stays as it was if it begins with none.
bool numeral_eat_decimal(TextSpan *text, Amount *value);
// Whether all of the text is one: also -1,234.5, 3/4, \frac{3}{4}, 1 4/5, 6e23 and 6*10^{23}.
bool numeral_read(Formula formula, Numeral *numeral);
// Whether `value` rounds to the numeral at its last place.
bool numeral_rounds(Numeral numeral, Amount value);
