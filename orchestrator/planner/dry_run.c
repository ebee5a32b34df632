#include "orchestrator/planner/dry_run.h"

#include "kernels/cuda/work_lists.h"
#include "orchestrator/planner/catalogue.h"
#include "orchestrator/planner/cost/forecast.h"

#include <math.h>

static size_t staged_bytes(HeadShape shape, BatchLimits limits) {
    (void)shape, (void)limits;
    return 0;
}

// It has all that placing buffers asks of a device.
static Device stand_in(DeviceKind kind) {
    static const DeviceOps cpu = {.staged_bytes = staged_bytes};
    static const DeviceOps gpu = {.staged_bytes = staged_batch_bytes};
    return kind == DEVICE_CUDA ? (Device){&gpu, kind, DTYPE_BF16, "a GPU"}
                               : (Device){&cpu, kind, DTYPE_F32, "a CPU"};
}

// The plan is filled in also where it does not fit.
static bool plan_rank(MemoryPlan *plan, PlannerInput input, const Placement *placement, int32_t rank,
                      Groups groups, Budget budget, Error *error) {
    Device device = stand_in(placement_device(placement, rank));
    Worker *worker = NEW(Worker, 1);
    *worker = (Worker){input.job, input.assets, input.sizes, placement, rank, &device, groups};
    bool ok = worker_plan_memory(worker, budget, error);
    *plan = worker->plan;
    free(worker);
    return ok;
}

// The last member is looked at, since it gets what is left over from an uneven cut.
bool dry_run_alone(MemoryPlan *plan, PlannerInput input, RoleSet roles, Mesh mesh, Error *error) {
    int32_t count = mesh_members(mesh), *ranks = NEW(int32_t, count + 1);
    for (int32_t rank = 0; rank <= count; rank++)
        ranks[rank] = rank;
    Placement placement = *input.plain;
    DeviceKind device = input.plain->pools[__builtin_ctz(roles)].device;
    for (Role role = 0; role < ROLE_COUNT; role++)
        placement.pools[role] =
            roles >> role & 1
                ? (Pool){mesh_partitioned(mesh, mesh.partitioned && role != ROLE_ROLLOUT), ranks, count,
                         device}
                : (Pool){ONE_DEVICE, ranks + count, SMALLER(placement.pools[role].count, 1), device};
    Groups groups = groups_for_dry_run(&placement, count - 1);
    groups.sync = NULL;
    bool ok = plan_rank(plan, input, &placement, count - 1, groups, (Budget){SIZE_MAX, SIZE_MAX}, error);
    groups_close(&groups);
    free(ranks);
    return ok;
}

static void add_rank(Occupancy *occupancy, const Placement *placement, int32_t rank, MemoryPlan plan,
                     size_t nccl) {
    occupancy->host_bytes = LARGER(occupancy->host_bytes, plan.host_bytes);
    if (plan.total_bytes + nccl > occupancy->bytes + occupancy->nccl_bytes) {
        occupancy->nccl_bytes = nccl;
        occupancy->bytes = plan.total_bytes;
        occupancy->overhead_bytes = overhead_bytes(placement_device(placement, rank)) +
                                    offload_overhead(DEVICE_CUDA, plan.host_bytes) + nccl;
        occupancy->lasting_bytes = plan.lasting_bytes;
    }
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (pool_member(&placement->pools[role], rank) < 0)
            continue;
        occupancy->role_bytes[role] = LARGER(occupancy->role_bytes[role], plan.total_bytes);
        occupancy->recomputed[role] = LARGER(occupancy->recomputed[role], plan.recomputed[role]);
        occupancy->offloads[role] |= role_is_trained(role)
                                         ? plan.offload.optimizer
                                         : role_table[role].offload_at && plan.offload.frozen;
        if (role == ROLE_ROLLOUT)
            occupancy->kv_tokens =
                SMALLER(occupancy->kv_tokens, (int64_t)plan.limits[ROLE_ROLLOUT].pages * PAGE_TOKENS);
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

Occupancy dry_run_placement(PlannerInput input, const Placement *placement, const Cluster *cluster) {
    Occupancy occupancy = {.kv_tokens = INT64_MAX};
    for (int32_t rank = 0; rank < placement->workers; rank++) {
        if (!stands_for_others(placement, cluster, rank))
            continue;
        const DeviceType *type = cluster_type(cluster, rank);
        Groups groups = groups_for_dry_run(placement, rank);
        size_t nccl = (size_t)forecast_nccl_bytes(cluster, placement, rank);
        double memory = type->memory - (double)nccl;
        Budget budget = {(size_t)fmax(memory, 0), (size_t)type->host_memory};
        MemoryPlan plan;
        Error ignored;
        bool fits = plan_rank(&plan, input, placement, rank, groups, budget, &ignored);
        groups_close(&groups);
        double on_device =
            (double)(plan.total_bytes + offload_overhead(type->kind, plan.host_bytes)) - memory;
        double on_host = (double)plan.host_bytes - type->host_memory;
        bool lacks_host = on_device <= 0 && on_host > 0;
        double excess = fits ? 0 : fmax(lacks_host ? on_host : on_device, 1);
        if (excess > occupancy.excess) {
            occupancy.excess = excess;
            occupancy.neediest_rank = rank;
            occupancy.lacks_host = lacks_host;
        }
        add_rank(&occupancy, placement, rank, plan, nccl);
    }
    return occupancy;
}
