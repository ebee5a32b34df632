// What one shard of a model does in a pass, in operations and bytes, and the seconds that this takes.
#pragma once

#include "orchestrator/planner/cost/problem.h"

#include <math.h>

// One shard of one replica.
typedef struct {
    const ModelConfig *config;
    int32_t tp, leaves;
    DeviceKind kind;
    Rates rates;
    Wire wire; // to the other shards
    bool has_adapters;
} Shard;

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

// What `passes` passes with that many rows in all take, beyond their rows.
static inline double pass_overhead(PassCost cost, double passes, double rows) {
    return passes * cost.pass - fmin(passes * cost.hideable, rows * cost.hiding);
}

PassCost pass_cost_forward(const Shard *shard);
// Of the backward pass alone. Only `trained_share` of the weights get a gradient.
PassCost pass_cost_backward(const Shard *shard, double trained_share);

// Of the part of one prompt that its samples share.
static inline double prefill_seconds(PassCost cost, Lengths lengths) {
    double rows = lengths_prefix(lengths);
    return rows * cost.row + rows * rows / 2 * cost.pair;
}

// The share of the reading of weights that GEMMs can hide.
static inline double weights_overlap(DeviceKind kind) {
    return kind == DEVICE_CPU ? 1 : 0.5;
}

double operand_bytes(DeviceKind kind);
// One token's KV, on one of `tp` shards.
double shard_kv_bytes(const ModelConfig *config, int32_t tp, DeviceKind kind);
