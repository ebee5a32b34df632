// Gives the shards of a new placement to the ranks that already hold most of them.
#pragma once

#include "reshard/transition/holdings.h"

// A placement as fast as `to`: ranks trade places only with ranks of their own kind, and those of one host
// stay together. The caller frees it.
Placement assign_shards(const Transition *transition, const Placement *to);
