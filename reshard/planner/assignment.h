// Gives the shards of a new lineup to the ranks that already hold most of them.
#pragma once

#include "reshard/planner/problem.h"

// A lineup as fast as `to`: ranks trade places only with ranks of their own kind, and those of one host
// stay together. The caller frees it.
Lineup assign_shards(const Problem *problem, const Lineup *from, const Lineup *to);
