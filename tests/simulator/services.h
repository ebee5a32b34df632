// What simulated ranks do for each request but sampling.
#pragma once

#include "tests/simulator/fleet.h"

// Carries out the request that all these ranks have next, and sends their answers.
void services_serve(Fleet *fleet, RankSet ranks);
// Wakes the writer of a SimRank, which has a letter.
void services_assemble(void *context);
