// The placement that a run starts in.
#pragma once

#include "orchestrator/planner/profile.h"
#include "orchestrator/planner/search.h"

typedef struct {
    Proposals proposals; // the chosen one, and then others that the search found; none if nothing fits
    Occupancy occupancy; // of the chosen one
} Choice;

// The fastest placement that passes a dry run. The plain placement stands unless another is clearly faster.
// Other proposals are kept if they take at most `within` times as long.
Choice choice_make(PlannerInput input, const Problem *problem, double within);

// Whether the job leaves anything open.
bool choice_is_open(PlannerInput input);
