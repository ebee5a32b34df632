// The lengths of a run's last steps, on which a lineup that it was not in can be tried.
#pragma once

#include "reshard/planner/problem.h"

enum { STEPS_REMEMBERED = 32 };

// All zeros is empty.
typedef struct {
    Lengths lengths[STEPS_REMEMBERED]; // the oldest first
    int32_t count;
} Recent;

void recent_add(Recent *recent, Lengths lengths);
// Writes what each of the steps would take at the problem's speeds, and returns their sum.
double recent_replay(const Recent *recent, const Problem *problem, const Lineup *lineup,
                     double seconds[STEPS_REMEMBERED]);

Lengths lengths_average(const Lengths *lengths, int32_t count);
