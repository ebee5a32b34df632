// What a move from one lineup to another takes.
#pragma once

#include "reshard/planner/forecast.h"

typedef struct {
    double seconds; // the sum of the next four, which are corrected by the moves so far
    double transfer_seconds;
    double host_seconds;    // to park state in host memory, and to fetch it back
    double group_seconds;   // to open communicators
    double refresh_seconds; // to make the working weights again from the master's
    double sent_bytes;
    int32_t parked_ranks; // whose old and new memory do not fit side by side
} Price;

// The cluster must have the ranks of both.
Price price_move(const Problem *problem, const Lineup *from, const Lineup *to);
