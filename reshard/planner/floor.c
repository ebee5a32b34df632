#include "reshard/planner/floor.h"

#include "reshard/planner/work.h"

#include <math.h>

// Of the whole team, as if it were one device.
static Peaks joint_peaks(const Cluster *cluster, Team team) {
    Peaks sum = {0};
    for (int32_t i = 0; i < team.count; i++) {
        Peaks peaks = cluster_type(cluster, team.ranks[i])->peaks;
        sum.flops += peaks.flops > 0 ? peaks.flops : NAN;
        sum.bandwidth += peaks.bandwidth;
    }
    double crowding = cluster_crowding(cluster, team.ranks, team.count, team.count);
    return (Peaks){sum.flops / crowding, sum.bandwidth / crowding};
}

double floor_seconds(const Cluster *cluster, const Workload *work, const Part *part, Team team) {
    Peaks peaks = joint_peaks(cluster, team);
    if (isnan(peaks.flops))
        return NAN;
    if (part->is_idle)
        return 0;
    Shard whole = {part->config,
                   1,
                   1,
                   cluster_type(cluster, team.ranks[0])->kind,
                   (Rates){peaks.flops, peaks.flops, peaks.bandwidth, INFINITY},
                   (Wire){INFINITY}};
    Tariff tariff = tariff_forward(&whole);
    tariff.pair = shard_pair_flops(part->config, 1) / peaks.flops; // with no softmax
    Lengths lengths = work->lengths;
    double samples = (double)work->prompts * work->group;
    double prefill = work->prompts * tariff_prompt(tariff, lengths);
    double products = samples * lengths.mean * (tariff.row + tariff.logits);
    if (part->task == PART_SAMPLES) {
        double weights = lengths.longest * tariff.pass * team.count / team.tp; // each replica reads its own
        return prefill + fmax(weights, products) + work->prompts * workload_group_keys(work) * tariff.key;
    }
    double forward = prefill + products + samples * lengths_pairs(lengths) * tariff.pair;
    if (part->task == PART_SCORES)
        return forward;
    const double adam_bytes = 30; // for each weight
    double update = adam_bytes * shard_weights(part->config, 1) * learning_share(part) / peaks.bandwidth;
    return work->epochs * ((2 + learning_share(part)) * (1 - work->inert) * forward + work->updates * update);
}
