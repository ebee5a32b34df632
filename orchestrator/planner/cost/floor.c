#include "orchestrator/planner/cost/floor.h"

#include "orchestrator/planner/cost/pass_cost.h"

#include <math.h>

// Of the whole pool, as if it were one device.
static Peaks joint_peaks(const Cluster *cluster, Pool pool) {
    Peaks sum = {0};
    for (int32_t i = 0; i < pool.count; i++) {
        Peaks peaks = cluster_type(cluster, pool.ranks[i])->peaks;
        sum.flops += peaks.flops > 0 ? peaks.flops : NAN;
        sum.bandwidth += peaks.bandwidth;
    }
    double crowding = cluster_crowding(cluster, pool.ranks, pool.count, pool.count);
    return (Peaks){sum.flops / crowding, sum.bandwidth / crowding};
}

double floor_seconds(const Cluster *cluster, const Workload *work, Role role, const RoleProfile *profile,
                     Pool pool) {
    Peaks peaks = joint_peaks(cluster, pool);
    if (isnan(peaks.flops))
        return NAN;
    if (profile->is_idle)
        return 0;
    Shard whole = {profile->config,
                   1,
                   1,
                   cluster_type(cluster, pool.ranks[0])->kind,
                   (Rates){peaks.flops, peaks.flops, peaks.bandwidth, INFINITY},
                   (Wire){INFINITY}};
    PassCost cost = pass_cost_forward(&whole);
    cost.pair = model_cost(profile->config, 1).pair_flops / peaks.flops; // with no softmax
    Lengths lengths = work->lengths;
    double samples = (double)work->prompts * work->group;
    double prefill = work->prompts * prefill_seconds(cost, lengths);
    double gemms = samples * lengths.mean * (cost.row + cost.logits);
    if (role_table[role].kind == KIND_SAMPLER) {
        double weights = lengths.longest * cost.pass * pool.mesh.dp; // each replica reads its own
        return prefill + fmax(weights, gemms) + work->prompts * workload_group_kv(work) * cost.key;
    }
    double forward = prefill + gemms + samples * lengths_pairs(lengths) * cost.pair;
    if (role_table[role].kind == KIND_SCORER)
        return forward;
    const double adam_bytes = 30; // for each weight
    double update =
        adam_bytes * shard_weights(profile->config, 1) * learning_share(profile) / peaks.bandwidth;
    return work->epochs *
           ((2 + learning_share(profile)) * (1 - work->inert) * forward + work->updates * update);
}
