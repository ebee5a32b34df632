// A simulated replica at work: the real scheduler and its pages, with the ledger's tokens.
#pragma once

#include "tests/simulator/fleet.h"

// For ranks whose next request is to sample. It releases them once it is done, or recalled.
void sampler_begin(Fleet *fleet, RankSet ranks);
// A request may have come, or a rank may have thawed.
void sampler_wake(SimSampler *sampler);
