// Compares answers in normalized LaTeX, of one value or of many.
#pragma once

#include "envs/builtin/math/formula.h"

bool structure_equal(Formula given, Formula expected);
