// The roles that each rank holds under a placement.
#pragma once

#include "reshard/placement.h"

// Bit r stands for role r.
typedef uint32_t RoleSet;

enum { ALL_ROLES = (1 << MAX_ROLES) - 1 };

// Among a rank's roles, this bit says that the role computes with another's weights there.
static inline RoleSet borrowing(int32_t role) {
    return 1U << (MAX_ROLES + role);
}

// A borrower needs no weights of its own on a rank where a lender has the same shard.
typedef struct {
    RoleSet borrowers, lenders;
    int32_t sampler; // the role that always holds its weights whole
} WeightSharing;

// Whether the role keeps only its own rows of its weights: placement_gathers, for one that has no job at
// hand.
bool role_gathers(const Placement *placement, WeightSharing sharing, int32_t role);

// [ranks] The caller frees them.
RoleSet *roles_by_rank(const Placement *placement, WeightSharing sharing, size_t ranks);
