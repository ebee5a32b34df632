// The seconds that scoring and training take: micro-batches, and what their replicas exchange.
#pragma once

#include "orchestrator/planner/cost/problem.h"

// What memory leaves a role.
typedef struct {
    double kv_tokens;  // of a sampler's replica
    double recomputed; // the share of a learner's layers
    double offloaded_bytes;
    bool gathers; // its weights, in every pass
} MemoryUse;

// A forward pass over a step's samples.
double scoring_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, MemoryUse use);
// One optimizer update, with its passes.
double update_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, MemoryUse use);
// An all-gather of that share of its weights.
double gather_seconds(const Problem *problem, const RoleProfile *profile, Pool pool, double share);

// How some groups are cut into micro-batches: see trainer/packing.h.
typedef struct {
    double count;
    double fill;    // the share of all work that a full one has
    double prompts; // that are computed: a group that is cut repeats its own
    double slices;  // of each
} Packing;

// Of one optimizer update.
Packing workload_packing(const Workload *work);
