// The value of a formula in normalized LaTeX. Two formulas that agree at a few arbitrary values of their
// variables are taken to be the same, which needs no algebra.
#pragma once

#include "envs/builtin/span.h"

#include <complex.h>

typedef struct {
    TextSpan text;
    int sign; // what \pm stands for: 1, -1, or 0 where it may not appear
} Formula;

// `point` picks the values of the variables. NaN for what is no formula, or has no finite value.
double complex formula_value(Formula formula, int point);
