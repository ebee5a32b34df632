#include "reshard/planner/phases.h"

#include "base/fail.h"
#include "base/integers.h"
#include "reshard/planner/work.h"

#include <math.h>

// Replicas that are equally fast.
typedef struct {
    Shard shard;
    double slowdown;
    int32_t count;
} Breed;

typedef VECTOR(Breed) Breeds;

// Shards wait for each other, so a replica is as slow as its slowest in every respect.
static Breed breed_of(const Problem *problem, const Part *part, const int32_t *ranks, int32_t tp) {
    const Cluster *cluster = &problem->cluster;
    const DeviceType *first = cluster_type(cluster, ranks[0]);
    Breed breed = {{part->config, tp, part->leaves ? part->leaves : tp, first->kind, first->rates,
                    cluster_wire(cluster, ranks, tp, 1), part->adapters != NULL}};
    Rates *rates = &breed.shard.rates;
    for (int32_t i = 0; i < tp; i++) {
        breed.slowdown = LARGER(breed.slowdown, cluster->seats.items[ranks[i]].slowdown);
        const DeviceType *type = cluster_type(cluster, ranks[i]);
        if (type != first)
            *rates = (Rates){fmin(rates->matrix_flops, type->rates.matrix_flops),
                             fmin(rates->attention_flops, type->rates.attention_flops),
                             fmin(rates->memory_bandwidth, type->rates.memory_bandwidth),
                             fmin(rates->stream_bandwidth, type->rates.stream_bandwidth),
                             fmax(rates->kernel_seconds, type->rates.kernel_seconds),
                             fmin(rates->state_bandwidth, type->rates.state_bandwidth)};
    }
    return breed;
}

// Whether the replica sits as the one before it does, which spares most replicas a closer look.
static bool sits_alike(const Cluster *cluster, const int32_t *ranks, int32_t tp) {
    const Seat *seats = cluster->seats.items;
    for (int32_t i = 0; i < tp; i++) {
        const Seat *mine = &seats[ranks[i]], *theirs = &seats[ranks[i - tp]];
        if (mine->type != theirs->type || mine->slowdown != theirs->slowdown ||
            (mine->host == seats[ranks[0]].host) != (theirs->host == seats[ranks[-tp]].host))
            return false;
    }
    return true;
}

// Of the team's first `replicas`.
static Breeds find_breeds(const Problem *problem, const Part *part, Team team, int32_t replicas) {
    REQUIRE(replicas > 0);
    Breeds breeds = {0};
    for (int32_t replica = 0; replica < replicas; replica++) {
        const int32_t *ranks = team.ranks + replica * team.tp;
        if (replica == 0 || !sits_alike(&problem->cluster, ranks, team.tp))
            PUSH(&breeds, breed_of(problem, part, ranks, team.tp));
        breeds.items[breeds.count - 1].count++;
    }
    return breeds;
}

double workload_tokens(const Workload *work) {
    return work->prompts * (lengths_prefix(work->lengths) + work->group * work->lengths.mean);
}

double sampler_sequences(const Problem *problem, Team team) {
    // A replica that is faster than the others gets more than an even share.
    double groups = 2 * ceil(problem->queued_groups * team.tp / team.count);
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

// All that sampling a group takes, but for the passes, which groups share.
static double group_seconds(const Workload *work, Tariff tariff) {
    Lengths lengths = work->lengths;
    double pair = tariff.query > 0 ? 0 : tariff.pair; // a GPU multiplies while it waits for the keys
    return tariff_prompt(tariff, lengths) + workload_group_keys(work) * tariff.key +
           work->group *
               (lengths.mean * (tariff.row + tariff.logits + tariff.query) + lengths_pairs(lengths) * pair);
}

static double replica_sampling(const Problem *problem, Tariff tariff, double groups, double kv_tokens) {
    double sequences = groups * problem->work.group;
    return tariff_passes(tariff, decoding_passes(problem, sequences, kv_tokens),
                         sequences * problem->work.lengths.mean) +
           groups * group_seconds(&problem->work, tariff);
}

double replica_seconds(const Problem *problem, Team sampler, int32_t replica, double tokens, double longest) {
    const Workload *work = &problem->work;
    Breed breed = breed_of(problem, &problem->parts[problem->sampler], sampler.ranks + replica * sampler.tp,
                           sampler.tp);
    Tariff tariff = tariff_forward(&breed.shard);
    return tariff_passes(tariff, longest, tokens) +
           tokens / (work->group * work->lengths.mean) * group_seconds(work, tariff);
}

// Groups go, a few at a time, to the replicas that would end soonest with them.
static double sampling_seconds(const Problem *problem, const Part *part, Team team, double kv_tokens) {
    const Workload *work = &problem->work;
    int32_t replicas = team.count / team.tp;
    Breeds breeds = find_breeds(problem, part, team, replicas);
    struct {
        Tariff tariff;
        double groups, seconds; // after its next helping
    } *next = memory_zeroed(breeds.count, sizeof *next);
    int32_t helping =
        breeds.count == 1 ? CEIL_DIV(work->prompts, replicas) : 1 + work->prompts / replicas / 64;
    double seconds = 0;
    for (int64_t left = work->prompts; left > 0;) {
        size_t soonest = 0;
        for (size_t i = 0; i < breeds.count; i++) {
            if (next[i].groups == 0)
                next[i].tariff = tariff_forward(&breeds.items[i].shard);
            if (next[i].seconds == 0) {
                next[i].groups += helping;
                next[i].seconds = breeds.items[i].slowdown *
                                  replica_sampling(problem, next[i].tariff, next[i].groups, kv_tokens);
            }
            soonest = next[i].seconds < next[soonest].seconds ? i : soonest;
        }
        seconds = next[soonest].seconds;
        next[soonest].seconds = 0;
        left -= (int64_t)helping * breeds.items[soonest].count;
    }
    double busy = work->prompts / ceil((double)work->prompts / replicas) * team.tp;
    free(next);
    free(breeds.items);
    return seconds * cluster_crowding(&problem->cluster, team.ranks, team.count, busy);
}

// How `prompts` groups are cut into micro-batches: see trainer/packing.h.
typedef struct {
    double count;
    double fill;    // the share of all work that a full one has
    double prompts; // that are computed: a group that is cut repeats its own
} Packing;

static Packing pack(const Workload *work, double prompts) {
    double prompt = lengths_prefix(work->lengths), mean = work->lengths.mean, limit = work->micro_tokens;
    double group_rows = prompt + work->group * mean;
    bool is_even = mean > 0.95 * work->lengths.longest, is_whole = group_rows <= limit;
    double pieces = is_whole ? prompts : prompts * work->group;
    double room = is_whole ? limit / group_rows : (limit - prompt) / (mean + prompt / work->group);
    double each = fmax(1, is_even ? floor(room + 1e-9) : room - 0.5); // uneven pieces leave half of one free
    double count = pieces <= room ? 1 : ceil(pieces / each - 1e-9);
    return (Packing){count, count == 1 ? 1 : each / pieces, is_whole ? prompts : prompts + count - 1};
}

static double prompts_an_update(const Workload *work) {
    return work->prompts * (1 - work->inert) / work->updates;
}

double workload_micro_batches(const Workload *work) {
    return pack(work, prompts_an_update(work)).count;
}

// Micro-batch i runs on replica i mod DP, so the slowest replica sets the pace of a round.
typedef struct {
    double rounds;
    double share; // of all rows, which the first replica gets
    int32_t active;
} Rounds;

static Rounds rounds_of(Packing packing, Team team) {
    int32_t replicas = team.count / team.tp;
    double rounds = ceil(packing.count / replicas);
    double last = fmax(0, 1 - (packing.count - 1) * packing.fill); // which may be less than full
    bool ends_alone = packing.count - (rounds - 1) * replicas == 1;
    return (Rounds){rounds, (rounds - 1) * packing.fill + (ends_alone ? last : packing.fill),
                    (int32_t)fmin(replicas, packing.count)};
}

static double batch_seconds(const Workload *work, Tariff tariff, double prompts, Packing packing,
                            Rounds rounds) {
    double all =
        packing.prompts * tariff_prompt(tariff, work->lengths) +
        prompts * work->group *
            (work->lengths.mean * (tariff.row + tariff.logits) + lengths_pairs(work->lengths) * tariff.pair);
    double rows =
        packing.prompts * lengths_prefix(work->lengths) + prompts * work->group * work->lengths.mean;
    return tariff_passes(tariff, rounds.rounds, rounds.share * rows) + rounds.share * all;
}

typedef enum { PASS_SCORE, PASS_LEARN } PassKind;

static double passes_seconds(const Problem *problem, const Part *part, Team team, double prompts,
                             PassKind kind, double recomputed) {
    Packing packing = pack(&problem->work, prompts);
    Rounds rounds = rounds_of(packing, team);
    Breeds breeds = find_breeds(problem, part, team, rounds.active);
    double slowest = 0;
    for (const Breed *breed = breeds.items; breed < breeds.items + breeds.count; breed++) {
        Tariff forward = tariff_forward(&breed->shard);
        double seconds = batch_seconds(&problem->work, forward, prompts, packing, rounds);
        if (kind != PASS_SCORE) {
            Tariff backward = tariff_backward(&breed->shard, learning_share(part));
            forward.logits = 0; // the head is not computed again
            seconds += batch_seconds(&problem->work, backward, prompts, packing, rounds) +
                       recomputed * batch_seconds(&problem->work, forward, prompts, packing, rounds);
        }
        slowest = fmax(slowest, seconds * breed->slowdown);
    }
    free(breeds.items);
    return slowest * cluster_crowding(&problem->cluster, team.ranks, team.count, team.tp / rounds.share);
}

// In each round every gradient goes to its owners, who add it. Then they update, and share the weights.
static double update_seconds(const Problem *problem, const Part *part, Team team, Leeway leeway) {
    const Cluster *cluster = &problem->cluster;
    const DeviceType *type = cluster_type(cluster, team.ranks[0]);
    double prompts = prompts_an_update(&problem->work);
    Packing packing = pack(&problem->work, prompts);
    int32_t replicas = team.count / team.tp;
    double operand = operand_bytes(type->kind), rounds = rounds_of(packing, team).rounds;
    double weights = shard_weights(part->config, team.tp) * learning_share(part);
    double passes = passes_seconds(problem, part, team, prompts, PASS_LEARN, leeway.recomputed);
    const double optimizer_bytes = 40; // the norm, AdamW and the clearing
    double owning = weights / replicas * (packing.count * (operand + 8) + optimizer_bytes + operand) /
                        type->rates.state_bandwidth +
                    part->table->count * (packing.count + 5) * type->rates.kernel_seconds;
    if (leeway.offloads) // its state goes both ways at once
        owning += bytes_at(part_size(part, team.tp)->movable, team) / type->host_bandwidth;
    owning *= cluster_crowding(cluster, team.ranks, team.count, team.count);
    if (replicas == 1)
        return passes + owning;
    Wire wire = cluster_wire(cluster, team.ranks, replicas, team.tp);
    double exchange =
        weights * operand * (replicas - 1) / replicas / wire.bandwidth + part->table->blocks * wire.latency;
    double hidden = type->kind == DEVICE_CUDA ? fmin(rounds * exchange, passes * 2 / 3) : 0; // by backward
    return passes + owning + (rounds + 1) * exchange - hidden;
}

// A scorer's first micro-batch hides as much of the fetch as it lasts.
static double fetching_seconds(const Problem *problem, const Part *part, Team team, double scoring) {
    double bytes = bytes_at(part_size(part, team.tp)->movable, team);
    double hidden = scoring / rounds_of(pack(&problem->work, problem->work.prompts), team).rounds;
    return fmax(0, bytes / cluster_type(&problem->cluster, team.ranks[0])->host_bandwidth - hidden);
}

static double gate_seconds(const Problem *problem, const Part *part, Team team, double kv_tokens) {
    Problem gate = *problem;
    gate.work.group = part->gate_samples;
    return sampling_seconds(&gate, part, team, kv_tokens);
}

static double plain_seconds(const Problem *problem, const Part *part, Team team, Leeway leeway) {
    const Workload *work = &problem->work;
    if (part->is_idle)
        return 0;
    const double sample_seconds = 12e-6; // for the controller to send a sample out, and to take it back
    if (part->task == PART_SAMPLES)
        return sampling_seconds(problem, part, team, leeway.kv_tokens) +
               sample_seconds * work->prompts * work->group;
    bool learns = part->task == PART_LEARNS;
    double scoring =
        !learns || part->scores_first ? passes_seconds(problem, part, team, work->prompts, PASS_SCORE, 0) : 0;
    if (part->gate_samples > 0)
        return scoring + gate_seconds(problem, part, team, leeway.kv_tokens);
    if (!learns && leeway.offloads)
        return scoring + fetching_seconds(problem, part, team, scoring);
    return scoring +
           (learns ? (double)work->epochs * work->updates * update_seconds(problem, part, team, leeway) : 0);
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

double phase_seconds(const Problem *problem, int32_t index, Team team, Leeway leeway) {
    const Part *part = &problem->parts[index];
    const Workload *work = &problem->work;
    const Size *size = part_size(part, team.tp);
    double seconds = plain_seconds(problem, part, team, leeway) * part->correction *
                     (size && size->correction > 0 ? size->correction : 1);
    if (part->task != PART_SAMPLES)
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
double sync_seconds(const Problem *problem, Team policy, Team sampler) {
    if (teams_equal(policy, sampler))
        return 0;
    const Cluster *cluster = &problem->cluster;
    const Part *part = &problem->parts[problem->policy];
    const DeviceType *type = cluster_type(cluster, sampler.ranks[0]);
    size_t ranks = cluster->seats.count;
    int32_t *shards = NEW(int32_t, 3 * ranks), *holders = shards + ranks, *wanters = holders + ranks;
    for (int32_t i = 0; i < policy.count; i++) {
        shards[policy.ranks[i]] = 1 + i % policy.tp;
        holders[cluster_host(cluster, policy.ranks[i])]++;
    }
    double shard = shard_weights(part->config, sampler.tp) * learning_share(part) * operand_bytes(type->kind);
    double most = 0, all = 0, from_afar = 0, most_from_afar = 0; // in shards
    for (int32_t i = 0; i < sampler.count; i++) {
        int32_t held = shards[sampler.ranks[i]];
        double lacking = held ? 1 - shard_overlap(held - 1, policy.tp, i % sampler.tp, sampler.tp) : 1;
        most = LARGER(most, lacking);
        all += lacking;
        wanters[cluster_host(cluster, sampler.ranks[i])]++;
    }
    for (size_t host = 0; host < ranks; host++) {
        if (wanters[host] == 0 || holders[host] >= policy.tp)
            continue;
        double lacking = SMALLER(wanters[host], sampler.tp) * (1 - (double)holders[host] / policy.tp);
        from_afar += lacking;
        most_from_afar = fmax(most_from_afar, lacking / wanters[host]);
    }
    free(shards);
    double near = fmax(most, all / LARGER(policy.count, sampler.count)) * shard / type->link.bandwidth;
    double far = fmax(most_from_afar, from_afar / policy.count) * shard / type->network.bandwidth;
    double latency = (from_afar > 0 ? type->network : type->link).latency * part->table->blocks;
    double copies = 2 * shard / type->rates.memory_bandwidth;
    return (fmax(near, far) + (most > 0 ? latency : 0) + copies) * problem->sync_correction;
}
