#include "orchestrator/planner/cost/training.h"

#include "base/integers.h"
#include "orchestrator/planner/cost/replicas.h"

// Samples that are too long for a micro-batch share one while they add little to their prompt.
static Packing pack_long(const Workload *work, double prompts) {
    double mean = work->lengths.mean, limit = work->micro_tokens;
    double pieces = ceil(work->group / fmin(work->group, 1 + floor(limit / mean))),
           count = ceil(prompts * pieces);
    double rows = lengths_prefix(work->lengths) + work->group / pieces * mean;
    return (Packing){count, 1 / count, prompts * pieces, ceil(rows / limit)};
}

static Packing pack(const Workload *work, double prompts) {
    double prompt = lengths_prefix(work->lengths), mean = work->lengths.mean, limit = work->micro_tokens;
    if (prompts <= 0) // no sample has a gradient
        return (Packing){1, 1, 0, 1};
    if (prompt + mean > limit)
        return pack_long(work, prompts);
    double group_rows = prompt + work->group * mean;
    bool is_even = mean > 0.95 * work->lengths.longest, is_whole = group_rows <= limit;
    double pieces = is_whole ? prompts : prompts * work->group;
    double room = is_whole ? limit / group_rows : (limit - prompt) / (mean + prompt / work->group);
    double each = fmax(1, is_even ? floor(room + 1e-9) : room - 0.5); // uneven pieces leave half of one free
    double count = pieces <= room ? 1 : ceil(pieces / each - 1e-9);
    return (Packing){count, count == 1 ? 1 : each / pieces, is_whole ? prompts : prompts + count - 1, 1};
}

static double prompts_an_update(const Workload *work) {
    return work->prompts * (1 - work->inert) / work->updates;
}

Packing workload_packing(const Workload *work) {
    return pack(work, prompts_an_update(work));
}

// What the busiest replica does. A team of `cp` takes a long micro-batch's slices in waves.
typedef struct {
    Volume volume;
    double batches, waves, slices; // the last two for each micro-batch
    double share;                  // of all work
    int32_t cp, active;            // replicas that have any
} Load;

// Each wave lasts as long as its last slice, which attends to the most keys.
static Load sliced(Load load) {
    double slices = load.slices, waves = load.waves = ceil(slices / load.cp);
    double last_ones = waves * slices - load.cp * waves * (waves - 1) / 2; // their numbers, added up
    Volume *volume = &load.volume;
    volume->passes = load.batches * waves;
    volume->rows *= waves / slices;
    volume->logits = fmin(volume->logits, volume->rows);
    volume->pairs *= (2 * last_ones - waves) / (slices * slices);
    return load;
}

static Load even_load(const Workload *work, double prompts, int32_t replicas, int32_t cp) {
    Packing packing = pack(work, prompts);
    cp = packing.slices > 1 ? cp : 1;
    int32_t teams = replicas / cp;
    double batches = ceil(packing.count / teams);
    double last = fmax(0, 1 - (packing.count - 1) * packing.fill); // which may be less than full
    bool ends_alone = packing.count - (batches - 1) * teams == 1;
    double share = (batches - 1) * packing.fill + (ends_alone ? last : packing.fill);
    return sliced((Load){packed_volume(work, share * packing.prompts, share * prompts, batches), batches,
                         .slices = packing.slices, share, cp, (int32_t)fmin(teams, packing.count) * cp});
}

// Micro-batches are dealt longest first, so the longest sample counts only if it outlasts an even share.
static Load busiest_load(const Workload *work, double prompts, int32_t replicas, int32_t cp) {
    Load even = even_load(work, prompts, replicas, cp);
    double longest = work->lengths.longest;
    if (lengths_prefix(work->lengths) + longest <= work->micro_tokens || prompts == 0)
        return even;
    Workload one = {.group = 1,
                    work->micro_tokens,
                    .lengths = {work->lengths.prompt, longest, longest * longest, longest}};
    Load tail = even_load(&one, 1, replicas, cp);
    tail.share = even.share;
    tail.active = LARGER(tail.active, even.active);
    return tail.volume.rows > even.volume.rows ? tail : even;
}

// All waves but the last go forward once for their KV, before any goes backward.
static Volume first_forward(Load load) {
    double rest = 1 - 1 / load.waves, earlier = fmax(0, 1 - load.cp / load.slices);
    return (Volume){load.volume.passes * rest, load.volume.rows * rest,
                    .pairs = load.volume.pairs * rest * earlier};
}

// A team's members send each other their slices' KV, and on the way back the fp32 gradients of all keys so
// far.
static double team_seconds(const Problem *problem, const ModelConfig *config, Pool pool, Load load) {
    if (load.cp == 1)
        return 0;
    int32_t tp = pool.mesh.tp;
    Wire wire = cluster_wire(&problem->cluster, pool.ranks, load.cp, tp);
    double kv = shard_kv_bytes(config, tp, pool.device),
           keys = load.volume.rows * (load.slices + load.cp) / 2;
    double gradient = (double)sizeof(float) * config->layers * 2 * config->head_dim *
                      LARGER(config->kv_heads, model_leaves(config)) / tp;
    return (load.volume.rows * kv + keys * gradient / load.cp) * (load.cp - 1) / wire.bandwidth +
           2 * load.volume.passes * config->layers * wire.latency;
}

typedef enum { PASS_SCORE, PASS_LEARN } PassKind;

static double passes_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, Load load,
                             PassKind kind, double recomputed) {
    ReplicaKinds kinds = find_kinds(problem, profile, pool, load.active);
    double slowest = 0;
    for (const ReplicaKind *alike = kinds.items; alike < kinds.items + kinds.count; alike++) {
        double seconds = forward_seconds(pass_cost_forward(&alike->shard),
                                         kind == PASS_SCORE ? load.volume : first_forward(load));
        if (kind == PASS_LEARN)
            seconds += learning_seconds(&alike->shard, recomputed, load.volume);
        slowest = fmax(slowest, seconds * alike->slowdown);
    }
    free(kinds.items);
    double busy = mesh_shards(pool.mesh) * load.cp / load.share;
    return slowest * cluster_crowding(&problem->cluster, pool.ranks, pool.count, busy);
}

// A reduce-scatter or an all-gather among a shard's replicas. It goes in two levels, so those of a host share
// what goes to other hosts.
static double collective_seconds(const Cluster *cluster, Pool pool, const ParamTable *table, double bytes) {
    int32_t replicas = pool.mesh.dp, stride = mesh_shards(pool.mesh), most = 0, fewest = replicas;
    int32_t *counts = NEW(int32_t, cluster->ranks.count); // by host
    for (int32_t i = 0; i < replicas; i++)
        counts[cluster_host(cluster, pool.ranks[i * stride])]++;
    for (int32_t i = 0; i < replicas; i++) {
        most = LARGER(most, counts[cluster_host(cluster, pool.ranks[i * stride])]);
        fewest = SMALLER(fewest, counts[cluster_host(cluster, pool.ranks[i * stride])]);
    }
    free(counts);
    Wires wires = cluster_wires(cluster, pool.ranks, replicas, stride);
    double within = bytes * (most - 1) / most / wires.link.bandwidth + table->blocks * wires.link.latency;
    double between = bytes * (1.0 / fewest - 1.0 / replicas) / wires.network.bandwidth +
                     table->blocks * wires.network.latency;
    return (most > 1 ? within : 0) + (fewest < replicas ? between : 0);
}

// A GPU's transfers run beside its kernels, from which they take some multiprocessors.
static double exposed_seconds(Pool pool, double transfers, double beside) {
    const double least_share = 0.1;
    return pool.device == DEVICE_CUDA ? fmax(transfers - beside, least_share * transfers) : transfers;
}

double gather_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, double share) {
    double bytes = shard_weights(profile->config, pool.mesh.tp) * share * operand_bytes(pool.device);
    return collective_seconds(&problem->cluster, pool, profile->table, bytes);
}

// Offloaded weights are fetched during the first micro-batch.
double scoring_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, MemoryUse use) {
    Load load = busiest_load(&problem->work, problem->work.prompts, pool.mesh.dp, 1);
    double passes = passes_seconds(problem, profile, pool, load, PASS_SCORE, 0);
    double gathers = use.gathers ? load.volume.passes * gather_seconds(problem, profile, pool, 1) : 0;
    double fetch = profile->scores_first
                       ? 0
                       : use.offloaded_bytes / cluster_type(&problem->cluster, pool.ranks[0])->host_bandwidth;
    return passes + exposed_seconds(pool, gathers, passes) + fmax(0, fetch - passes / load.batches);
}

// The gradient's sums that arrive are added, and their owners update.
static double state_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, MemoryUse use,
                            double passes) {
    const DeviceType *type = cluster_type(&problem->cluster, pool.ranks[0]);
    const double sum = sizeof(int32_t), optimizer = 32; // the norm and AdamW
    double operand = operand_bytes(type->kind),
           weights = shard_weights(profile->config, pool.mesh.tp) * learning_share(profile);
    double reductions = pool.mesh.dp == 1 ? 0 : pool.mesh.partitioned ? passes : 1;
    double bytes = weights * (reductions * 2 * sum + (optimizer + operand) / pool.mesh.dp);
    double seconds = bytes / type->rates.state_bandwidth +
                     profile->table->count * 5 * type->rates.kernel_seconds +
                     use.offloaded_bytes / type->host_bandwidth; // which go both ways at once
    return seconds * cluster_crowding(&problem->cluster, pool.ranks, pool.count, pool.count);
}

// The sums are reduced during the last backward pass, or in a partitioned pool during each. Weights are
// all-gathered after the update, or by a pool that gathers, in each pass.
double update_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, MemoryUse use) {
    Load load =
        busiest_load(&problem->work, prompts_an_update(&problem->work), pool.mesh.dp, mesh_cp(pool.mesh));
    double passes = passes_seconds(problem, profile, pool, load, PASS_LEARN, use.recomputed),
           count = load.volume.passes;
    double sums =
        (double)sizeof(int32_t) * shard_weights(profile->config, pool.mesh.tp) * learning_share(profile);
    double reductions = pool.mesh.partitioned ? count : 1,
           gather = use.gathers ? gather_seconds(problem, profile, pool, 1) : 0;
    double backward =
        reductions * collective_seconds(&problem->cluster, pool, profile->table, sums) + count * gather;
    double forward = (count + first_forward(load).passes) * gather;
    double after = use.gathers && !profile->adapters
                       ? 0
                       : gather_seconds(problem, profile, pool, learning_share(profile));
    return passes + team_seconds(problem, profile->config, pool, load) +
           state_seconds(problem, profile, pool, use, count) + exposed_seconds(pool, forward, passes / 3) +
           exposed_seconds(pool, backward, passes * 2 / 3 * reductions / count) + after;
}
