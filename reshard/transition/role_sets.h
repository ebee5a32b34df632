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
} WeightSharing;

// [ranks] The caller frees them.
RoleSet *roles_by_rank(const Placement *placement, WeightSharing sharing, size_t ranks);
