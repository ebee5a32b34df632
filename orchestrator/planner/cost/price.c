#include "orchestrator/planner/cost/price.h"

#include "orchestrator/planner/cost/forecast.h"
#include "orchestrator/planner/cost/pass_cost.h"
#include "orchestrator/worker/groups.h"

#include <math.h>

Transition transition_of(const Problem *problem, const Placement *from) {
    Transition transition = {&problem->cluster, from, .sharing = problem->sharing, problem->keeps_ranks,
                             problem->keeps_order};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const RoleProfile *profile = &problem->roles[role];
        if (role_is_trained(role))
            transition.trained[role] =
                (Carried){profile->adapters ? profile->adapters : profile->table,
                          sizeof(float) + 2 * (profile->has_byte_moments ? 1 : sizeof(float))};
        if (role_table[role].kind == KIND_SCORER || profile->adapters)
            transition.frozen[role] = (Carried){profile->table, operand_bytes(from->pools[role].device)};
    }
    return transition;
}

// With infinite bytes if the placement has a replica size that the problem does not know.
static MemoryNeed need_of(const Problem *problem, const Placement *placement, RoleSet held, double memory) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (held >> role & 1 && !replica_size(&problem->roles[role], placement->pools[role].mesh))
            return (MemoryNeed){.wanted = INFINITY};
    MemoryNeed need = forecast_need(problem, placement, held, memory, INFINITY);
    need.wanted = fmin(need.wanted, memory);
    return need;
}

// A rank that keeps the same shards of all its roles keeps their weights where they are.
static double kept_bytes(const Problem *problem, const Placement *from, const Placement *to, int32_t rank,
                         RoleSet held) {
    double bytes = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *before = &from->pools[role], *after = &to->pools[role];
        if (pool_shard(before, rank) != pool_shard(after, rank))
            return 0;
        if (!(held >> role & 1))
            continue;
        if (!meshes_cut_alike(before->mesh, after->mesh) || role_gathers(from, problem->sharing, role) ||
            role_gathers(to, problem->sharing, role))
            return 0;
        if (!(held & borrowing(role)))
            bytes +=
                shard_weights(problem->roles[role].config, after->mesh.tp) * operand_bytes(after->device);
    }
    return bytes;
}

// Of the slowest rank, to open its device and take its memory. The host's pages cost most: the system clears
// each when it is first written or pinned. It marks the ranks whose old and new memory do not fit side by
// side.
static double memory_seconds(const Problem *problem, const Placement *from, const Placement *to,
                             bool *parks) {
    const Cluster *cluster = &problem->cluster;
    RoleSet *before = problem_roles(problem, from), *after = problem_roles(problem, to);
    double seconds = 0;
    for (int32_t rank = 0; rank < (int32_t)cluster->ranks.count; rank++) {
        if (!after[rank])
            continue;
        const DeviceType *type = cluster_type(cluster, rank);
        double memory = type->memory - forecast_nccl_bytes(cluster, to, rank);
        MemoryNeed need = need_of(problem, to, after[rank], memory);
        parks[rank] =
            before[rank] && need_of(problem, from, before[rank], memory).wanted + need.wanted > memory;
        double fresh =
            type->kind == DEVICE_CUDA
                ? need.host
                : need.lasting - (parks[rank] ? 0 : kept_bytes(problem, from, to, rank, after[rank]));
        seconds = fmax(seconds, (type->opening_seconds + fresh / type->paging_bandwidth) *
                                    cluster->ranks.items[rank].slowdown);
    }
    free(before);
    free(after);
    return seconds;
}

// Communicators open one after another: one for each role's state, and then those of the new placement.
static int32_t count_groups(const Transition *transition, const Placement *to) {
    int32_t count = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *before = &transition->from->pools[role], *after = &to->pools[role];
        count += (transition->trained[role].table || transition->frozen[role].table) && after->count > 0 &&
                 (after->count > 1 || !pools_equal(before, after));
    }
    Groups groups = groups_for_dry_run(to, to->pools[ROLE_TRAINER].ranks[0]);
    for (size_t i = 0; i < groups.open.count; i++)
        count += groups.open.items[i].carries_tensors && groups.open.items[i].count > 1;
    groups_close(&groups);
    return count;
}

// Each learner's replicas all-gather their weights, and the sampler gets the trainer's.
static double refresh_seconds(const Problem *problem, const Placement *to) {
    double seconds = sync_seconds(problem, to->pools[ROLE_TRAINER], to->pools[ROLE_ROLLOUT]);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const RoleProfile *profile = &problem->roles[role];
        Pool pool = to->pools[role];
        if (role_is_trained(role) && pool.count > 0 && !role_gathers(to, problem->sharing, role))
            seconds += gather_seconds(problem, profile, pool, learning_share(profile));
    }
    return seconds;
}

Price price_move(const Problem *problem, const Placement *from, const Placement *to) {
    Transition transition = transition_of(problem, from);
    bool *parks = NEW(bool, problem->cluster.ranks.count);
    Price price = {.memory_seconds = memory_seconds(problem, from, to, parks),
                   .refresh_seconds = refresh_seconds(problem, to)};
    price.transfer = transfer_cost(&transition, to, parks);
    free(parks);
    // Opening one takes longer the more members it has, though far less than in proportion.
    price.group_seconds = count_groups(&transition, to) * cluster_type(&problem->cluster, 0)->group_seconds *
                          fmax(1, log2(problem->plain.workers) / 3);
    Pool trainer = to->pools[ROLE_TRAINER];
    double factor = exp(problem->corrections.move) *
                    cluster_crowding(&problem->cluster, trainer.ranks, trainer.count, trainer.count);
    double *terms[] = {&price.memory_seconds, &price.transfer.seconds, &price.transfer.host_seconds,
                       &price.group_seconds, &price.refresh_seconds};
    for (size_t i = 0; i < LENGTH(terms); i++)
        price.seconds += *terms[i] *= factor;
    return price;
}
