#include "orchestrator/planner/cost/replicas.h"

#include "base/integers.h"

// Shards wait for each other, so a replica is as slow as its slowest in every respect.
ReplicaKind replica_kind(const Problem *problem, const RoleProfile *profile, Pool pool, int32_t replica) {
    const Cluster *cluster = &problem->cluster;
    int32_t tp = pool.mesh.tp, shards = mesh_shards(pool.mesh);
    const int32_t *ranks = pool.ranks + replica * shards;
    const DeviceType *first = cluster_type(cluster, ranks[0]);
    ReplicaKind alike = {shard_alone(profile, tp, first)};
    alike.shard.wire = cluster_wire(cluster, ranks, tp, 1);
    Rates *rates = &alike.shard.rates;
    for (int32_t i = 0; i < shards; i++) {
        alike.slowdown = LARGER(alike.slowdown, cluster->ranks.items[ranks[i]].slowdown);
        const DeviceType *type = cluster_type(cluster, ranks[i]);
        if (type != first)
            *rates = (Rates){fmin(rates->matrix_flops, type->rates.matrix_flops),
                             fmin(rates->attention_flops, type->rates.attention_flops),
                             fmin(rates->memory_bandwidth, type->rates.memory_bandwidth),
                             fmin(rates->stream_bandwidth, type->rates.stream_bandwidth),
                             fmax(rates->kernel_seconds, type->rates.kernel_seconds),
                             fmin(rates->state_bandwidth, type->rates.state_bandwidth)};
    }
    return alike;
}

// Whether the replica has devices like the one before it, which spares most replicas a closer look.
static bool is_like_previous(const Cluster *cluster, const int32_t *ranks, int32_t shards) {
    const RankDevice *devices = cluster->ranks.items;
    for (int32_t i = 0; i < shards; i++) {
        const RankDevice *mine = &devices[ranks[i]], *theirs = &devices[ranks[i - shards]];
        if (mine->type != theirs->type || mine->slowdown != theirs->slowdown ||
            (mine->host == devices[ranks[0]].host) != (theirs->host == devices[ranks[-shards]].host))
            return false;
    }
    return true;
}

ReplicaKinds find_kinds(const Problem *problem, const RoleProfile *profile, Pool pool, int32_t replicas) {
    REQUIRE(replicas > 0);
    ReplicaKinds kinds = {0};
    for (int32_t replica = 0; replica < replicas; replica++) {
        int32_t shards = mesh_shards(pool.mesh);
        if (replica == 0 || !is_like_previous(&problem->cluster, pool.ranks + replica * shards, shards))
            PUSH(&kinds, replica_kind(problem, profile, pool, replica));
        kinds.items[kinds.count - 1].count++;
    }
    return kinds;
}
