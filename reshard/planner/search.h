// The search for the fastest lineups that fit.
#pragma once

#include "reshard/planner/forecast.h"

typedef struct {
    Lineup lineup;
    Forecast forecast;
} Proposal;

// The fastest first.
typedef VECTOR(Proposal) Proposals;

// The best lineup for each pair of the sampler's and the policy's TP, with the two on common ranks and
// apart. Those over `within` times the best step are left out. There are none if nothing fits.
Proposals search(const Problem *problem, double within);
void proposals_free(Proposals *proposals);

// The least memory that every device would need beyond its own for some lineup to fit, to within 1%,
// and that lineup, which the caller frees. It is infinite, with no lineup, if no memory would do.
double search_shortfall(const Problem *problem, Lineup *leanest);
