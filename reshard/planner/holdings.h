// What a role carries to a new layout: a learner's master weights and moments, and frozen weights that it
// cannot borrow. What a sampler has of trained weights comes by the sync that follows.
#pragma once

#include "reshard/planner/problem.h"

typedef struct {
    int32_t shapes;     // tensors that are cut alike count as one
    double *unit_bytes; // [shapes] for each element of a box
    Box *held, *wanted; // [ranks, shapes] empty where a rank has no part
} Holdings;

// With no shapes for a part that carries nothing.
Holdings holdings_create(const Problem *problem, int32_t index, const Lineup *from, const Lineup *to);
void holdings_free(Holdings *holdings);

// The bytes that `holder` has of what `wanter` will need.
double holdings_common(const Holdings *holdings, int32_t holder, int32_t wanter);
double holdings_held(const Holdings *holdings, int32_t rank);
double holdings_wanted(const Holdings *holdings, int32_t rank);
