// Brings the cost model into line with what steps and moves really take.
#pragma once

#include "orchestrator/planner/cost/forecast.h"

// The seconds that each role worked for a step, whether or not the others waited for it.
typedef struct {
    double seconds[ROLE_COUNT], sync;
} Timings;

// The problem's workload must be the step's.
void corrections_learn(Problem *problem, const Placement *placement, const Timings *timings);
// `overrun` is the move's real time over its price.
void corrections_learn_move(Corrections *corrections, const Placement *from, const Placement *to,
                            double overrun);
