// What each rank has of a role's state before a move, and what it needs after.
#pragma once

#include "model/box.h"
#include "reshard/cluster.h"
#include "reshard/transition/role_sets.h"

// Tensors that a role carries to a new layout, unless `table` is NULL.
typedef struct {
    const ParamTable *table;
    double element_bytes;
} Carried;

// A run that is about to move. The cluster has the ranks of the old placement and of the new.
typedef struct {
    const Cluster *cluster;
    const Placement *from;
    Carried trained[MAX_ROLES]; // master weights and moments, which replicas partition as ZeRO does
    Carried frozen[MAX_ROLES];  // weights, unless the role borrows them on all of its ranks
    WeightSharing sharing;
    bool keeps_ranks, keeps_order; // of each new pool
} Transition;

typedef struct {
    int32_t shapes;     // tensors that are cut alike count as one
    double *unit_bytes; // [shapes] for each element of a box
    Box *held, *wanted; // [ranks, shapes] empty where a rank has no part
} Holdings;

// With no shapes for a role that carries nothing.
Holdings holdings_create(const Transition *transition, int32_t role, const Placement *to);
void holdings_free(Holdings *holdings);

// The bytes that `holder` has of what `wanter` will need.
double holdings_common(const Holdings *holdings, int32_t holder, int32_t wanter);
double holdings_held(const Holdings *holdings, int32_t rank);
double holdings_wanted(const Holdings *holdings, int32_t rank);
