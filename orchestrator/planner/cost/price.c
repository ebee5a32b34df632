#include "orchestrator/planner/cost/price.h"

#include "orchestrator/planner/cost/forecast.h"
#include "orchestrator/planner/cost/pass_cost.h"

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

// Infinite if the placement has a replica size that the problem does not know.
static double block_bytes(const Problem *problem, const Placement *placement, RoleSet held, double memory) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (held >> role & 1 && !replica_size(&problem->roles[role], placement->pools[role].mesh))
            return INFINITY;
    return fmin(forecast_need(problem, placement, held, memory, INFINITY).wanted, memory);
}

// The ranks whose old and new memory do not fit side by side. The caller frees them.
static bool *find_parking(const Problem *problem, const Placement *from, const Placement *to) {
    RoleSet *before = problem_roles(problem, from), *after = problem_roles(problem, to);
    bool *parks = NEW(bool, problem->cluster.ranks.count);
    for (int32_t rank = 0; rank < (int32_t)problem->cluster.ranks.count; rank++) {
        if (!before[rank] || !after[rank])
            continue;
        double memory =
            cluster_type(&problem->cluster, rank)->memory - forecast_nccl_bytes(&problem->cluster, to, rank);
        parks[rank] =
            block_bytes(problem, from, before[rank], memory) + block_bytes(problem, to, after[rank], memory) >
            memory;
    }
    free(before);
    free(after);
    return parks;
}

// Communicators open one after another. Those with the same members are one.
static int32_t count_groups(const Placement *placement) {
    const Pool *pools = placement->pools;
    int32_t groups = 1 + !pools_equal(&pools[ROLE_TRAINER], &pools[ROLE_ROLLOUT]); // the move's, the sync's
    for (Role role = 0; role < ROLE_COUNT; role++) {
        bool is_cut = pools[role].count > 0 && mesh_shards(pools[role].mesh) > 1, is_new = true;
        for (Role earlier = 0; earlier < role; earlier++)
            is_new &= !pools_equal(&pools[role], &pools[earlier]);
        groups += is_new && is_cut;
        if (role_is_trained(role) && pools[role].mesh.dp > 1)
            groups += 1 + is_cut;
    }
    return groups;
}

// Each learner's replicas all-gather their weights, and the sampler gets the trainer's.
static double refresh_seconds(const Problem *problem, const Placement *to) {
    double seconds = sync_seconds(problem, to->pools[ROLE_TRAINER], to->pools[ROLE_ROLLOUT]);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const RoleProfile *profile = &problem->roles[role];
        Pool pool = to->pools[role];
        if (!role_is_trained(role) || pool.mesh.dp <= 1)
            continue;
        Wire wire = cluster_wire(&problem->cluster, pool.ranks, pool.mesh.dp, mesh_shards(pool.mesh));
        double bytes = shard_weights(profile->config, pool.mesh.tp) * learning_share(profile) *
                       operand_bytes(pool.device);
        seconds += bytes * (1 - 1.0 / pool.mesh.dp) / wire.bandwidth;
    }
    return seconds;
}

Price price_move(const Problem *problem, const Placement *from, const Placement *to) {
    Transition transition = transition_of(problem, from);
    bool *parks = find_parking(problem, from, to);
    Price price = {.transfer = transfer_cost(&transition, to, parks),
                   .refresh_seconds = refresh_seconds(problem, to)};
    free(parks);
    // Opening one takes longer the more members it has, though far less than in proportion.
    price.group_seconds = count_groups(to) * cluster_type(&problem->cluster, 0)->group_seconds *
                          fmax(1, log2(problem->plain.workers) / 3);
    double *terms[] = {&price.transfer.seconds, &price.transfer.host_seconds, &price.group_seconds,
                       &price.refresh_seconds};
    for (size_t i = 0; i < LENGTH(terms); i++)
        price.seconds += *terms[i] *= exp(problem->corrections.move);
    return price;
}
