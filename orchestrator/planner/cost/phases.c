#include "orchestrator/planner/cost/phases.h"

#include "base/integers.h"
#include "orchestrator/planner/cost/replicas.h"

#include <math.h>

double workload_tokens(const Workload *work) {
    return work->prompts * (lengths_prefix(work->lengths) + work->group * work->lengths.mean);
}

double sampler_sequences(const Problem *problem, Pool pool) {
    // A replica that is faster than the others gets more than an even share.
    double groups = 2 * ceil(problem->queued_groups / pool.mesh.dp);
    return fmin(groups * problem->work.group, problem->most_sequences);
}

// Decoding takes a pass for each token of the longest sample, and more if some must wait for room.
// Samples of one length start and end in waves; uneven ones fill each gap as it opens.
static double decoding_passes(const Problem *problem, double sequences, double kv_tokens) {
    const Workload *work = &problem->work;
    Lengths lengths = work->lengths;
    double held = lengths.prompt / work->group + lengths.mean_square / lengths.mean + PAGE_TOKENS / 2.0;
    double at_once = fmax(1, fmin(problem->most_sequences, floor(kv_tokens / held)));
    double waves = fmax(1, sequences / at_once), evenness = lengths.mean / lengths.longest;
    return lengths.longest + (evenness * ceil(waves) + (1 - evenness) * waves - 1) * lengths.mean;
}

static double sampled_seconds(const Workload *work, PassCost cost, double groups, double passes) {
    return forward_seconds(cost, prefill_volume(work->lengths, groups)) +
           decoding_seconds(cost, decoding_volume(work, groups, passes));
}

static double replica_sampling(const Problem *problem, PassCost cost, double groups, double kv_tokens) {
    const Workload *work = &problem->work;
    return sampled_seconds(work, cost, groups, decoding_passes(problem, groups * work->group, kv_tokens));
}

double replica_seconds(const Problem *problem, Pool sampler, int32_t replica, double tokens, double longest) {
    const Workload *work = &problem->work;
    ReplicaKind alike = replica_kind(problem, &problem->roles[ROLE_ROLLOUT], sampler, replica);
    return sampled_seconds(work, pass_cost_forward(&alike.shard), tokens / (work->group * work->lengths.mean),
                           longest);
}

// Groups go, a few at a time, to the replicas that would end soonest with them.
static double sampling_seconds(const Problem *problem, const RoleProfile *profile, Pool pool,
                               double kv_tokens) {
    const Workload *work = &problem->work;
    int32_t replicas = pool.mesh.dp;
    ReplicaKinds kinds = find_kinds(problem, profile, pool, replicas);
    struct {
        PassCost cost;
        double groups, seconds; // after its next portion
    } *next = memory_zeroed(kinds.count, sizeof *next);
    int32_t portion =
        kinds.count == 1 ? CEIL_DIV(work->prompts, replicas) : 1 + work->prompts / replicas / 64;
    double seconds = 0;
    for (int64_t left = work->prompts; left > 0;) {
        size_t soonest = 0;
        for (size_t i = 0; i < kinds.count; i++) {
            if (next[i].groups == 0)
                next[i].cost = pass_cost_forward(&kinds.items[i].shard);
            if (next[i].seconds == 0) {
                next[i].groups += portion;
                next[i].seconds = kinds.items[i].slowdown *
                                  replica_sampling(problem, next[i].cost, next[i].groups, kv_tokens);
            }
            soonest = next[i].seconds < next[soonest].seconds ? i : soonest;
        }
        seconds = next[soonest].seconds;
        next[soonest].seconds = 0;
        left -= (int64_t)portion * kinds.items[soonest].count;
    }
    double busy = work->prompts / ceil((double)work->prompts / replicas) * mesh_shards(pool.mesh);
    free(next);
    free(kinds.items);
    return seconds * cluster_crowding(&problem->cluster, pool.ranks, pool.count, busy);
}

static double gate_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, double kv_tokens) {
    Problem gate = *problem;
    gate.work.group = profile->gate_samples;
    return sampling_seconds(&gate, profile, pool, kv_tokens);
}

static double plain_seconds(const Problem *problem, Role role, Pool pool, MemoryUse use) {
    const RoleProfile *profile = &problem->roles[role];
    const Workload *work = &problem->work;
    if (profile->is_idle)
        return 0;
    const double sample_seconds = 12e-6; // for the controller to send a sample out, and to take it back
    if (role_table[role].kind == KIND_SAMPLER)
        return sampling_seconds(problem, profile, pool, use.kv_tokens) +
               sample_seconds * work->prompts * work->group;
    bool learns = role_table[role].kind == KIND_LEARNER;
    double scoring = !learns || profile->scores_first ? scoring_seconds(problem, profile, pool, use) : 0;
    if (profile->gate_samples > 0)
        return scoring + gate_seconds(problem, profile, pool, use.kv_tokens);
    return scoring +
           (learns ? (double)work->epochs * work->updates * update_seconds(problem, profile, pool, use) : 0);
}

// Samples are scored as they end: those of one length all at once, and uneven ones along the way.
static double env_hidden(const Workload *work, double sampling) {
    return sampling * (1 - work->lengths.mean / work->lengths.longest);
}

static double env_rounds(const Workload *work) {
    return ceil((double)work->prompts * work->group / work->env_workers);
}

double env_seconds_behind(const Workload *work, double sampling, double wait) {
    return fmin(wait, (wait + env_hidden(work, sampling)) / env_rounds(work));
}

double role_correction(const Problem *problem, Role role, Mesh mesh) {
    const RoleProfile *profile = &problem->roles[role];
    const ReplicaSize *size = replica_size(profile, mesh);
    const Corrections *corrections = &problem->corrections;
    return exp(corrections->roles[role] +
               (size ? corrections->sizes[role][mesh.partitioned][size - profile->sizes] : 0));
}

double phase_seconds(const Problem *problem, Role role, Pool pool, MemoryUse use) {
    const Workload *work = &problem->work;
    double seconds = plain_seconds(problem, role, pool, use) * role_correction(problem, role, pool.mesh);
    if (role_table[role].kind != KIND_SAMPLER)
        return seconds;
    return seconds +
           fmax(env_rounds(work) * work->env_seconds - env_hidden(work, seconds), work->env_seconds);
}

// The share of sampler shard `to` that policy shard `from` holds.
static double shard_overlap(int32_t from, int32_t from_tp, int32_t to, int32_t to_tp) {
    double start = fmax((double)from / from_tp, (double)to / to_tp);
    return fmax(0, fmin((from + 1.0) / from_tp, (to + 1.0) / to_tp) - start) * to_tp;
}

// As in reshard/plan.h, a host that has no policy receives each weight once, and passes it on.
double sync_seconds(const Problem *problem, Pool policy, Pool sampler) {
    if (pools_equal(&policy, &sampler))
        return 0;
    const Cluster *cluster = &problem->cluster;
    const RoleProfile *profile = &problem->roles[ROLE_TRAINER];
    const DeviceType *type = cluster_type(cluster, sampler.ranks[0]);
    size_t ranks = cluster->ranks.count;
    int32_t *shards = NEW(int32_t, 3 * ranks), *holders = shards + ranks, *wanters = holders + ranks;
    for (int32_t i = 0; i < policy.count; i++) {
        shards[policy.ranks[i]] = 1 + mesh_coordinate(policy.mesh, i, AXIS_TP);
        holders[cluster_host(cluster, policy.ranks[i])]++;
    }
    double shard =
        shard_weights(profile->config, sampler.mesh.tp) * learning_share(profile) * operand_bytes(type->kind);
    int32_t owners = policy.mesh.partitioned && !profile->adapters ? policy.mesh.dp : 1,
            copy = owners * policy.mesh.tp;                      // ranks that hold one
    double most = 0, all = 0, from_afar = 0, most_from_afar = 0; // in shards
    for (int32_t i = 0; i < sampler.count; i++) {
        int32_t held = shards[sampler.ranks[i]];
        double lacking = held
                             ? 1 - shard_overlap(held - 1, policy.mesh.tp,
                                                 mesh_coordinate(sampler.mesh, i, AXIS_TP), sampler.mesh.tp) /
                                       owners
                             : 1;
        most = LARGER(most, lacking);
        all += lacking;
        wanters[cluster_host(cluster, sampler.ranks[i])]++;
    }
    for (size_t host = 0; host < ranks; host++) {
        if (wanters[host] == 0 || holders[host] >= copy)
            continue;
        double lacking = SMALLER(wanters[host], sampler.mesh.tp) * (1 - (double)holders[host] / copy);
        from_afar += lacking;
        most_from_afar = fmax(most_from_afar, lacking / wanters[host]);
    }
    free(shards);
    double near = fmax(most, all / LARGER(policy.count, sampler.count)) * shard / type->link.bandwidth;
    double far = fmax(most_from_afar, from_afar / policy.count) * shard / type->network.bandwidth;
    double latency = (from_afar > 0 ? type->network : type->link).latency * profile->table->blocks;
    double copies = 2 * shard / type->rates.memory_bandwidth;
    return (fmax(near, far) + (most > 0 ? latency : 0) + copies) * exp(problem->corrections.sync);
}
