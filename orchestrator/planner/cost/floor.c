#include "orchestrator/planner/cost/floor.h"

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

static PassCost floor_cost(const ModelConfig *config, DeviceKind kind, Peaks peaks) {
    Shard whole = {config, 1, kind, (Rates){peaks.flops, peaks.flops, peaks.bandwidth, INFINITY},
                   (Wire){INFINITY}};
    PassCost cost = pass_cost_forward(&whole);
    cost.pair = model_cost(config, 1).pair_flops / peaks.flops; // with no softmax
    return cost;
}

double floor_forward(const ModelConfig *config, DeviceKind kind, Peaks peaks, Volume volume) {
    volume.passes = 0;
    return forward_seconds(floor_cost(config, kind, peaks), volume);
}

double floor_decoding(const ModelConfig *config, DeviceKind kind, Peaks peaks, Volume volume) {
    PassCost cost = floor_cost(config, kind, peaks);
    return fmax(volume.passes * cost.pass, volume.rows * (cost.row + cost.logits)) + volume.keys * cost.key;
}

double floor_seconds(const Cluster *cluster, const Workload *work, Role role, const RoleProfile *profile,
                     Pool pool) {
    Peaks peaks = joint_peaks(cluster, pool);
    if (isnan(peaks.flops))
        return NAN;
    if (profile->is_idle)
        return 0;
    DeviceKind kind = cluster_type(cluster, pool.ranks[0])->kind;
    if (role_table[role].kind == KIND_SAMPLER) {
        double passes = work->lengths.longest * pool.mesh.dp; // each replica reads its own weights
        return floor_forward(profile->config, kind, peaks, prefill_volume(work->lengths, work->prompts)) +
               floor_decoding(profile->config, kind, peaks, decoding_volume(work, work->prompts, passes));
    }
    double forward =
        floor_forward(profile->config, kind, peaks, packed_volume(work, work->prompts, work->prompts, 0));
    if (role_table[role].kind == KIND_SCORER)
        return forward;
    const double adam_bytes = 30; // for each weight
    double update =
        adam_bytes * shard_weights(profile->config, 1) * learning_share(profile) / peaks.bandwidth;
    return work->epochs *
           ((2 + learning_share(profile)) * (1 - work->inert) * forward + work->updates * update);
}
