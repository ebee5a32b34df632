// What one shard of a model does in a pass, in operations and bytes, and the seconds that this takes.
#pragma once

#include "orchestrator/planner/cost/problem.h"

#include <math.h>

// One shard of one replica.
typedef struct {
    const ModelConfig *config;
    int32_t tp;
    DeviceKind kind;
    Rates rates;
    Wire wire; // to the other shards
    bool has_adapters;
    double trained_share; // of its weights, which get a gradient
} Shard;

// With a wire that takes no time.
Shard shard_alone(const RoleProfile *profile, int32_t tp, const DeviceType *type);

// Seconds for each unit of a batch. A device fetches its next weights while it multiplies: a CPU all the
// time, and a GPU for half of it, since each of its kernels starts and ends with only one of the two.
typedef struct {
    double pass;     // reading the weights, starting kernels, waiting for other shards
    double row;      // a token through the layers
    double logits;   // a token through the head
    double pair;     // a query against a key, in all layers
    double key;      // a cached key and value, read for a single query
    double query;    // a decoded row, beyond `row`: the parts that its attention is cut into
    double hideable; // the part of `pass` that GEMMs can hide,
    double hiding;   // and the part of `row` and `logits` that is GEMMs
} PassCost;

PassCost pass_cost_forward(const Shard *shard);

// What some passes compute in all, in the units of a PassCost.
typedef struct {
    double passes, rows, logits, pairs, keys;
} Volume;

// Of the part of so many prompts that their samples share.
static inline Volume prefill_volume(Lengths lengths, double prompts) {
    double rows = lengths_prefix(lengths);
    return (Volume){.rows = prompts * rows, .pairs = prompts * rows * rows / 2};
}

// Of the completions of so many groups.
static inline Volume decoding_volume(const Workload *work, double groups, double passes) {
    double samples = groups * work->group, tokens = samples * work->lengths.mean;
    return (Volume){passes, tokens, tokens, samples * lengths_pairs(work->lengths),
                    groups * workload_group_kv(work)};
}

// Of so many groups, with so many copies of their prompts.
static inline Volume packed_volume(const Workload *work, double prompts, double groups, double passes) {
    Volume prefill = prefill_volume(work->lengths, prompts), own = decoding_volume(work, groups, passes);
    return (Volume){passes, prefill.rows + own.rows, own.logits, prefill.pairs + own.pairs};
}

double forward_seconds(PassCost cost, Volume volume);
double decoding_seconds(PassCost cost, Volume volume);
// Forward, backward and into the gradient's sums, with that share of the layers computed again.
double learning_seconds(const Shard *shard, double recomputed, Volume volume);

// The share of the reading of weights that GEMMs can hide.
static inline double weights_overlap(DeviceKind kind) {
    return kind == DEVICE_CPU ? 1 : 0.5;
}

double operand_bytes(DeviceKind kind);
// One token's KV, on one of `tp` shards.
double shard_kv_bytes(const ModelConfig *config, int32_t tp, DeviceKind kind);
