// What a move from one placement to another takes.
#pragma once

#include "orchestrator/planner/cost/problem.h"
#include "reshard/transition/transfer_cost.h"

typedef struct {
    double seconds; // the sum of the five times below, which are corrected by the moves so far
    TransferCost transfer;
    double memory_seconds;  // to open the devices, and to take their memory
    double group_seconds;   // to open communicators
    double refresh_seconds; // to make the working weights again from the master's
} Price;

// It borrows from both. What a sampler has of trained weights comes by the sync that follows a move.
Transition transition_of(const Problem *problem, const Placement *from);

// The cluster must have the ranks of both.
Price price_move(const Problem *problem, const Placement *from, const Placement *to);
