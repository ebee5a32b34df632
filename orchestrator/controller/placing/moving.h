// Has the ranks change to another placement, between two steps. Its workers must be among the launched
// ranks. If any rank refuses, nothing changes.
#pragma once

#include "orchestrator/controller/state.h"

typedef struct {
    double seconds;
    int64_t sent_bytes;
} MoveCost;

// Only asks whether it would fit.
bool moving_try(Controller *controller, const Placement *target, Error *error);
bool moving_go(Controller *controller, const Placement *target, MoveCost *cost, Error *error);
