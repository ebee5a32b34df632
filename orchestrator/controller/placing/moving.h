// Has the ranks change to another placement, between two steps. Its workers must be among the launched
// ranks. If any rank refuses, nothing changes.
#pragma once

#include "orchestrator/controller/placing/placing.h"

typedef struct {
    double seconds;
    int64_t sent_bytes;
} MoveCost;

// Only asks whether it would fit.
bool moving_check(Placing *placing, const Placement *target, Error *error);
bool moving_apply(Placing *placing, const Placement *target, MoveCost *cost, Error *error);
