// The order in which a job meets its rows. It has no state, so there is none to save.
#pragma once

#include <stdint.h>

// The row, of `count`, for the job's prompt number `position`. Each epoch is a fresh permutation.
int64_t shuffled_row(uint64_t seed, int64_t count, int64_t position);
