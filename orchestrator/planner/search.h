// The search for the fastest placements that fit.
#pragma once

#include "orchestrator/planner/cost/forecast.h"

typedef struct {
    Placement placement;
    Forecast forecast;
} Proposal;

// The fastest first.
typedef VECTOR(Proposal) Proposals;

// The best placement for each pair of the sampler's and the policy's TP, with the two on common ranks and
// apart. Those over `within` times the best step are left out. There are none if nothing fits.
Proposals search(const Problem *problem, double within);
void proposals_free(Proposals *proposals);

// The least memory that every device would need beyond its own for some placement to fit, to within 1%,
// and that placement, which the caller frees. It is infinite, with no placement, if no memory would do.
double search_shortfall(const Problem *problem, Placement *leanest);
