// AdamW over fp32 master weights. As in ZeRO-2, each replica owns some rows of every tensor, with their
// moments and gradient, and an update ends with an all-gather of the weights.
//
// Where a tensor is stored as Param.scale times the parameter, the gradient that it is given is that of
// what is stored. The norm, the moments and the step are the parameter's own.
#pragma once

#include "comm/group.h"
#include "model/shards.h"
#include "trainer/settings.h"

typedef struct {
    double learning_rate, beta1, beta2, epsilon, weight_decay;
    double clip_norm;    // 0 turns clipping off
    double b_rate_ratio; // the learning rate of an adapter's B is this multiple
} AdamSettings;

typedef struct {
    Group *group;          // the replicas of this shard
    Group *everyone;       // all members of the layout
    const Shards *weights; // operand, and whole: what the model computes with
    Shards master, first_moment, second_moment;
    Shards gradient; // the sum over the update's micro-batches so far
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

// Zeroes the moments and the gradient.
void optimizer_reset(Optimizer *optimizer);

// All members of the layout call the rest together.

// Brings the weights of every replica up to the master weights, after those were loaded.
void optimizer_all_gather(Optimizer *optimizer);

// Applies the gradient, all-gathers the weights, and clears the gradient. Returns its norm before
// clipping. If that is not finite, every member leaves the weights and the moments as they were.
double optimizer_update(Optimizer *optimizer, AdamSettings settings);

// A hash of the master weights that no layout changes.
uint64_t optimizer_weights_hash(const Optimizer *optimizer);

// Where the rows that `replica` owns lie in a whole tensor of `whole`, and their size.
Transfer owned_rows(const Shards *whole, int32_t param, int32_t replica);
