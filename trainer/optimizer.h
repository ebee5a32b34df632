// AdamW over fp32 master weights. As in ZeRO, each replica owns some rows of every tensor, with their
// moments, and an update ends with an all-gather of the weights.
//
// Where a tensor is stored as Param.scale times the parameter, the gradient that it is given is that of
// what is stored. The norm, the moments and the step are the parameter's own.
#pragma once

#include "trainer/gradient.h"
#include "trainer/settings.h"

typedef struct {
    double learning_rate, beta1, beta2, epsilon, weight_decay;
    double clip_norm;    // 0 turns clipping off
    double b_rate_ratio; // the learning rate of an adapter's B is this multiple
} AdamSettings;

typedef struct {
    Relays replicas;       // of this shard
    Group *everyone;       // all members of the layout
    const Shards *weights; // operand: what the model computes with; whole, or only the owned rows
    Shards master, first_moment, second_moment;
    TensorStats *stats;
    int64_t updates; // that were applied
    uint64_t hash;   // this member's share of the master weights' hash,
    bool has_hash;   // if an update has found it since they were loaded
} Optimizer;

// `weights` must be placed already. The master weights and the moments go to `state`, which may be `arena`
// or lie in a HostBlock. On a CPU the master weights are rows of `weights`.
Optimizer optimizer_allocate(const Shards *weights, Group *replicas, Group *everyone, MomentFormat moments,
                             Arena *arena, Arena *state);
void optimizer_free(Optimizer *optimizer);

// Zeroes the moments.
void optimizer_reset(Optimizer *optimizer);

// All members of the layout call the rest together.

// Brings the weights of every replica up to the master weights, after those were loaded.
void optimizer_all_gather(Optimizer *optimizer);

// Applies a gradient that has ended with this finite norm, and all-gathers the weights.
void optimizer_update(Optimizer *optimizer, const Gradient *gradient, double norm, AdamSettings settings);

// A hash of the master weights that no layout changes.
uint64_t optimizer_weights_hash(const Optimizer *optimizer);
