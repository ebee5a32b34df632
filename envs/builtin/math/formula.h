// The value of a formula in normalized LaTeX. Two formulas that agree at a few arbitrary values of their
// variables are taken to be the same, which needs no algebra.
#pragma once

#include "envs/builtin/math/amount.h"
#include "envs/builtin/math/latex.h"

// At the first few points every variable is near 1. At the others they have any sign and size.
enum { FORMULA_NEAR_POINTS = 3, FORMULA_POINTS = 16 };

// `point` picks the values of the variables. AMOUNT_NONE for what is no formula.
Amount formula_value(Formula formula, int point);
// False too for what is no formula.
bool formula_has_variables(Formula formula);
