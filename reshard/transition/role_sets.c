#include "reshard/transition/role_sets.h"

#include "base/memory.h"

static void mark_loans(RoleSet *held, size_t ranks, const Pool *lender, const Pool *borrower, RoleSet mark) {
    if (lender == borrower || lender->count == 0 || !meshes_cut_alike(lender->mesh, borrower->mesh))
        return;
    int32_t *lent = NEW(int32_t, ranks), shards = mesh_shards(lender->mesh); // counted from 1
    for (int32_t i = 0, shard = 1; i < lender->count; i++, shard = shard == shards ? 1 : shard + 1)
        lent[lender->ranks[i]] = shard;
    for (int32_t i = 0, shard = 1; i < borrower->count; i++, shard = shard == shards ? 1 : shard + 1)
        held[borrower->ranks[i]] |= lent[borrower->ranks[i]] == shard ? mark : 0;
    free(lent);
}

bool role_gathers(const Placement *placement, WeightSharing sharing, int32_t role) {
    const Pool *pool = &placement->pools[role];
    return pool->mesh.partitioned && !((sharing.borrowers | sharing.lenders) >> role & 1 &&
                                       pools_equal(pool, &placement->pools[sharing.sampler]));
}

// Those that gather can share only if they keep the same rows.
static bool can_share(const Placement *placement, WeightSharing sharing, int32_t a, int32_t b) {
    bool gathers = role_gathers(placement, sharing, a);
    return gathers == role_gathers(placement, sharing, b) &&
           (!gathers || pools_equal(&placement->pools[a], &placement->pools[b]));
}

RoleSet *roles_by_rank(const Placement *placement, WeightSharing sharing, size_t ranks) {
    RoleSet *held = NEW(RoleSet, ranks);
    for (int32_t role = 0; role < MAX_ROLES; role++) {
        const Pool *pool = &placement->pools[role];
        for (int32_t member = 0; member < pool->count; member++)
            held[pool->ranks[member]] |= 1U << role;
        for (int32_t lender = 0; sharing.borrowers >> role & 1 && lender < MAX_ROLES; lender++)
            if (sharing.lenders >> lender & 1 && can_share(placement, sharing, role, lender))
                mark_loans(held, ranks, &placement->pools[lender], pool, borrowing(role));
    }
    return held;
}
