#include "orchestrator/planning/dry_run.h"

#include "kernels/cuda/work_lists.h"
#include "reshard/planner/catalogue.h"

#include <math.h>

static size_t staged_bytes(HeadShape shape, BatchLimits limits) {
    (void)shape, (void)limits;
    return 0;
}

static bool is_invariant(Device *device, int32_t rows, int32_t n, int32_t k, bool wide) {
    (void)device, (void)rows, (void)n, (void)k, (void)wide;
    return true;
}

// It has all that placing buffers asks of a device.
static Device stand_in(DeviceKind kind) {
    static const DeviceOps cpu = {.staged_bytes = staged_bytes, .matmul_is_invariant = is_invariant};
    static const DeviceOps gpu = {.staged_bytes = staged_batch_bytes, .matmul_is_invariant = is_invariant};
    return kind == DEVICE_CUDA ? (Device){&gpu, kind, DTYPE_BF16, "a GPU"}
                               : (Device){&cpu, kind, DTYPE_F32, "a CPU"};
}

// The plan is filled in also where it does not fit.
static bool plan_rank(MemoryPlan *plan, Brief brief, const Placement *placement, int32_t rank, bool syncs,
                      Budget budget, Error *error) {
    Device device = stand_in(placement_device(placement, rank));
    Group shards[ROLE_COUNT], replicas[ROLE_COUNT], members[ROLE_COUNT], sync = {0};
    Roles *roles = NEW(Roles, 1);
    *roles = (Roles){brief.job, brief.assets, brief.outline, placement, rank, &device};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &placement->pools[role];
        int32_t member = pool_member(pool, rank);
        if (member < 0)
            continue;
        shards[role] = (Group){NULL, member % pool->layout.tp, pool->layout.tp};
        roles->groups.shards[role] = &shards[role];
        if (role_is_trained(role)) {
            replicas[role] = (Group){NULL, member / pool->layout.tp, pool->layout.dp};
            members[role] = (Group){NULL, member, pool->count};
            roles->groups.replicas[role] = &replicas[role];
            roles->groups.members[role] = &members[role];
        }
        if (syncs && (role == ROLE_TRAINER || role == ROLE_ROLLOUT))
            roles->groups.sync = &sync;
    }
    bool ok = roles_plan(roles, budget, error);
    *plan = roles->plan;
    free(roles);
    return ok;
}

// The role's last member is looked at, since it gets what is left over from an uneven cut.
bool dry_run_alone(MemoryPlan *plan, Brief brief, Role role, Layout layout, Error *error) {
    int32_t count = layout.tp * layout.dp, *ranks = NEW(int32_t, count + 1);
    for (int32_t rank = 0; rank <= count; rank++)
        ranks[rank] = rank;
    Placement placement = *brief.plain;
    for (Pool *pool = placement.pools; pool < placement.pools + ROLE_COUNT; pool++)
        *pool = (Pool){{1, 1}, ranks + count, SMALLER(pool->count, 1), brief.plain->pools[role].device};
    placement.pools[role] = (Pool){layout, ranks, count, brief.plain->pools[role].device};
    bool ok = plan_rank(plan, brief, &placement, count - 1, false, (Budget){SIZE_MAX, SIZE_MAX}, error);
    free(ranks);
    return ok;
}

static void add_rank(Occupancy *occupancy, const Placement *placement, int32_t rank, MemoryPlan plan) {
    occupancy->host_bytes = LARGER(occupancy->host_bytes, plan.host_bytes);
    if (plan.total_bytes > occupancy->bytes) {
        occupancy->bytes = plan.total_bytes;
        occupancy->overhead_bytes = overhead_bytes(placement_device(placement, rank)) +
                                    offload_overhead(DEVICE_CUDA, plan.host_bytes);
        occupancy->lasting_bytes = plan.lasting_bytes;
    }
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (pool_member(&placement->pools[role], rank) < 0)
            continue;
        occupancy->role_bytes[role] = LARGER(occupancy->role_bytes[role], plan.total_bytes);
        occupancy->recomputed[role] = LARGER(occupancy->recomputed[role], plan.recomputed[role]);
        occupancy->offloads[role] |=
            role_is_trained(role) ? plan.offload.optimizer : role == ROLE_REFERENCE && plan.offload.reference;
        if (role == ROLE_ROLLOUT)
            occupancy->kv_tokens = SMALLER(occupancy->kv_tokens, (int64_t)plan.sampling.pages * PAGE_TOKENS);
    }
}

static bool are_alike(const Placement *placement, const Cluster *cluster, int32_t a, int32_t b) {
    bool alike = cluster_type(cluster, a) == cluster_type(cluster, b);
    for (Role role = 0; alike && role < ROLE_COUNT; role++)
        alike =
            (pool_member(&placement->pools[role], a) < 0) == (pool_member(&placement->pools[role], b) < 0);
    return alike;
}

// A dry run takes longer the more replicas there are, and they differ only by a row here and there. So
// on a large cluster the last two of each run of like ranks stand for it.
static bool stands_for_others(const Placement *placement, const Cluster *cluster, int32_t rank) {
    enum { FEW = 64 };
    return placement->workers <= FEW || rank + 2 >= placement->workers ||
           !are_alike(placement, cluster, rank, rank + 2);
}

Occupancy dry_run_placement(Brief brief, const Placement *placement, const Cluster *cluster) {
    Occupancy occupancy = {.kv_tokens = INT64_MAX};
    Lineup lineup = lineup_of(placement);
    bool syncs = !teams_equal(lineup.teams[ROLE_TRAINER], lineup.teams[ROLE_ROLLOUT]);
    for (int32_t rank = 0; rank < placement->workers; rank++) {
        if (!stands_for_others(placement, cluster, rank))
            continue;
        const DeviceType *type = cluster_type(cluster, rank);
        Budget budget = {(size_t)fmax(type->memory, 0), (size_t)type->host_memory};
        MemoryPlan plan;
        Error ignored;
        bool fits = plan_rank(&plan, brief, placement, rank, syncs, budget, &ignored);
        double on_device =
            (double)(plan.total_bytes + offload_overhead(type->kind, plan.host_bytes)) - type->memory;
        double on_host = (double)plan.host_bytes - type->host_memory;
        bool lacks_host = on_device <= 0 && on_host > 0;
        double excess = fits ? 0 : fmax(lacks_host ? on_host : on_device, 1);
        if (excess > occupancy.excess) {
            occupancy.excess = excess;
            occupancy.neediest_rank = rank;
            occupancy.lacks_host = lacks_host;
        }
        add_rank(&occupancy, placement, rank, plan);
    }
    return occupancy;
}
