#include "orchestrator/planner/cost/forecast.h"

#include "base/integers.h"
#include "orchestrator/planner/cost/pass_cost.h"
#include "orchestrator/worker/groups.h"
#include "reshard/offload.h"

#include <math.h>

double forecast_nccl_bytes(const Cluster *cluster, const Placement *placement, int32_t rank) {
    if (cluster_type(cluster, rank)->kind != DEVICE_CUDA)
        return 0;
    int32_t *hosts = NEW(int32_t, cluster->ranks.count);
    for (int32_t other = 0; other < (int32_t)cluster->ranks.count;
         other++) // ranks on one GPU talk as hosts do
        hosts[other] = cluster_type(cluster, other)->lanes > 0 ? other : cluster_host(cluster, other);
    Placement whole = *placement;
    if (whole.pools[ROLE_ROLLOUT].count == 0) // one that is not placed yet may need no sync
        whole.pools[ROLE_ROLLOUT] = whole.pools[ROLE_TRAINER];
    Groups groups = groups_for_dry_run(&whole, rank);
    size_t bytes = groups_nccl_bytes(&groups, hosts, rank);
    groups_close(&groups);
    free(hosts);
    return (double)bytes;
}

static double lean_bytes(const Problem *problem, Role role, Pool pool, const ReplicaSize *size) {
    return bytes_at(size->lean, pool) +
           (role == ROLE_ROLLOUT ? size->sequence_bytes * sampler_sequences(problem, pool) : 0);
}

static bool needs_sync(const Placement *placement) {
    Pool policy = placement->pools[ROLE_TRAINER], sampler = placement->pools[ROLE_ROLLOUT];
    return policy.count > 0 && sampler.count > 0 && !pools_equal(&policy, &sampler);
}

// A rank that is asked what it needs.
typedef struct {
    const Problem *problem;
    const Placement *placement;
    RoleSet held;
    double memory, host_memory;
} RankMemory;

static const ReplicaSize *size_on(const RankMemory *rank, Role role) {
    return replica_memory(&rank->problem->roles[role], rank->placement->pools[role].mesh,
                          role_gathers(rank->placement, rank->problem->sharing, role));
}

static bool can_offload(const RankMemory *rank, Role role) {
    return rank->held >> role & 1 && !(rank->held & borrowing(role)) &&
           bytes_at(size_on(rank, role)->movable, rank->placement->pools[role]) > 0;
}

// Roles take turns, so they need the largest of their working memories: see orchestrator/worker/worker.h.
static MemoryNeed need_with(const RankMemory *rank, Offload offload) {
    const Problem *problem = rank->problem;
    RoleSet held = rank->held;
    bool syncs = held & (1U << ROLE_TRAINER | 1U << ROLE_ROLLOUT) && needs_sync(rank->placement);
    double lean = syncs ? problem->sync_bytes : 0, working = lean;
    MemoryNeed need = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (!(held >> role & 1))
            continue;
        Pool pool = rank->placement->pools[role];
        const ReplicaSize *size = size_on(rank, role);
        bool learns = role_is_trained(role);
        bool moves = (learns ? offload.optimizer : offload.frozen) && can_offload(rank, role);
        double moved = moves ? bytes_at(size->movable, pool) : 0, visiting = learns ? 0 : moved;
        need.offloaded |= (RoleSet)moves << role;
        need.host += moved;
        if (!(held & borrowing(role)))
            need.lasting += bytes_at(size->lasting, pool) - moved;
        lean = fmax(lean, lean_bytes(problem, role, pool, size) + visiting);
        working = fmax(working, role != ROLE_ROLLOUT ? bytes_at(size->working, pool)
                                                     : lean_bytes(problem, role, pool, size) +
                                                           size->kv_bytes * sampler_sequences(problem, pool));
    }
    need.least = need.lasting + lean;
    need.wanted = need.lasting + fmax(lean, working);
    return need;
}

static double recomputed_share(const RoleProfile *profile, Pool pool, const ReplicaSize *size, double room) {
    double working = bytes_at(size->working, pool), savings = working - bytes_at(size->lean, pool);
    return savings > 0 ? fmin(1, fmax(0, working - room) / savings) : profile->recomputed;
}

static OffloadOutcome try_offload(void *context, Offload offload) {
    const RankMemory *rank = context;
    const Workload *work = &rank->problem->work;
    MemoryNeed need = need_with(rank, offload);
    OffloadOutcome outcome = {need.least <= rank->memory, need.host <= rank->host_memory};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const RoleProfile *profile = &rank->problem->roles[role];
        Pool pool = rank->placement->pools[role];
        if (rank->held >> role & 1 && role_is_trained(role))
            outcome.recomputed +=
                recomputed_share(profile, pool, size_on(rank, role), rank->memory - need.lasting) *
                work->epochs * workload_tokens(work) / pool.mesh.dp;
    }
    return outcome;
}

MemoryNeed forecast_need(const Problem *problem, const Placement *placement, RoleSet held, double memory,
                         double host_memory) {
    RankMemory rank = {problem, placement, held, memory, host_memory};
    Offload least = {0}, most = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const RoleProfile *profile = &problem->roles[role];
        if (!can_offload(&rank, role))
            continue;
        *(role_is_trained(role) ? &most.optimizer : &most.frozen) = true;
        *(role_is_trained(role) ? &least.optimizer : &least.frozen) = profile->must_offload;
    }
    return need_with(&rank, offload_choose(least, most, try_offload, &rank));
}

// Sets the memory figures, and the room that each role has to work in on its fullest device. Returns the
// roles that offload on any.
static RoleSet fit(const Problem *problem, const Placement *placement, Forecast *result, double *rooms) {
    RoleSet *held = problem_roles(problem, placement), sampling = 1U << ROLE_ROLLOUT, offloaded = 0;
    const RankDevice *ranks = problem->cluster.ranks.items;
    result->overlaps = problem->work.overlaps;
    for (size_t rank = 0; rank < problem->cluster.ranks.count; rank++) {
        if (rank > 0 && held[rank] == held[rank - 1] && ranks[rank].type == ranks[rank - 1].type)
            continue;
        const DeviceType *type = cluster_type(&problem->cluster, (int32_t)rank);
        double nccl =
            problem->uses_nccl ? forecast_nccl_bytes(&problem->cluster, placement, (int32_t)rank) : 0;
        double memory = type->memory - nccl;
        MemoryNeed need = forecast_need(problem, placement, held[rank], memory, type->host_memory);
        offloaded |= need.offloaded;
        result->bytes = fmax(result->bytes, need.least + nccl);
        if (held[rank])
            result->excess = fmax(result->excess, fmax(need.least - memory, need.host - type->host_memory));
        result->overlaps &= !(held[rank] & sampling) || held[rank] == sampling;
        for (Role role = 0; role < ROLE_COUNT; role++)
            if (held[rank] >> role & 1)
                rooms[role] = fmin(rooms[role], memory - need.lasting);
    }
    free(held);
    return offloaded;
}

MemoryUse forecast_memory_use(const Problem *problem, const Placement *placement, Role role, double room,
                              bool offloads) {
    const RoleProfile *profile = &problem->roles[role];
    Pool pool = placement->pools[role];
    bool gathers = role_gathers(placement, problem->sharing, role);
    const ReplicaSize *size = replica_memory(profile, pool.mesh, gathers);
    // A sampler that has no pool yet may come to hold the weights whole.
    bool may_not = placement->pools[ROLE_ROLLOUT].count == 0 &&
                   (role == ROLE_TRAINER || problem->sharing.borrowers >> role & 1);
    if (role_table[role].kind != KIND_SAMPLER && profile->gate_samples == 0)
        return (MemoryUse){.recomputed = recomputed_share(profile, pool, size, room),
                           .offloaded_bytes = offloads ? bytes_at(size->movable, pool) : 0,
                           .gathers = gathers && !may_not};
    DeviceKind kind = cluster_type(&problem->cluster, pool.ranks[0])->kind;
    double spare = problem->grows_kv ? fmax(0, room - lean_bytes(problem, role, pool, size)) : 0;
    return (MemoryUse){problem->least_kv_tokens +
                       spare / shard_kv_bytes(profile->config, pool.mesh.tp, kind)};
}

double forecast_step(const double *seconds, double sync, bool overlaps) {
    double sampling = seconds[ROLE_ROLLOUT], rest = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        rest += role == ROLE_ROLLOUT ? 0 : seconds[role];
    return (overlaps ? fmax(sampling, rest) : sampling + rest) + sync;
}

Forecast forecast(const Problem *problem, const Placement *placement) {
    Forecast result = {0};
    double rooms[ROLE_COUNT];
    for (Role role = 0; role < ROLE_COUNT; role++)
        rooms[role] = INFINITY;
    RoleSet offloaded = fit(problem, placement, &result, rooms);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Pool pool = placement->pools[role];
        if (pool.count == 0)
            continue;
        MemoryUse use = forecast_memory_use(problem, placement, role, rooms[role], offloaded >> role & 1);
        result.seconds[role] = phase_seconds(problem, role, pool, use);
    }
    if (needs_sync(placement))
        result.sync = sync_seconds(problem, placement->pools[ROLE_TRAINER], placement->pools[ROLE_ROLLOUT]);
    result.step = forecast_step(result.seconds, result.sync, result.overlaps);
    return result;
}
