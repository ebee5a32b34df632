// Brings the cost model into line with what steps really take.
#pragma once

#include "reshard/planner/forecast.h"

// The seconds that each part worked for a step, whether or not the others waited for it.
typedef struct {
    double seconds[MAX_PARTS], sync;
} Timings;

// How far a run is with its lineup. All zeros is a run that has just begun.
typedef struct {
    int32_t steps;                 // in this lineup
    int32_t lessons[MAX_PARTS];    // steps that showed a part's time, in any
    int32_t tp_lessons[MAX_PARTS]; // those since it last took a new TP
} Experience;

// The problem's workload must be the step's.
void corrections_learn(Problem *problem, Experience *experience, const Lineup *lineup,
                       const Timings *timings);
// `overrun` is the move's real time over its price.
void corrections_learn_move(Problem *problem, Experience *experience, const Lineup *from, const Lineup *to,
                            double overrun);
// A shallow copy in which each TP that has not been timed has the benefit of the doubt. Without it a run
// would keep the first of two near equals, and never find out that the model flatters that one.
Problem corrections_hope(const Problem *problem);
// Gives a problem what was learned about another of the same job. One of all zeros takes it back.
void corrections_inherit(Problem *problem, const Problem *earlier);
