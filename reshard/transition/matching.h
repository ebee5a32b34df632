// The assignment problem.
#pragma once

#include <stdint.h>

// Pairs each of `size` rows with a column of its own, so that the sum of gains [size, size] is the
// largest there is, and returns that sum. Row r gets chosen[r].
double matching_best(const double *gains, int32_t size, int32_t *chosen);
