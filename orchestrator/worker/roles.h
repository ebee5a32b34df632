// A worker's roles, and the one block of device memory that they live in.
//
// Weights and optimizer state stay. The rest is shared: sampling, scoring and training take turns,
// so KV pages and activations are the same bytes. The sampler computes with the trainer's weights.
#pragma once

#include "orchestrator/outline.h"
#include "rollout/engine.h"
#include "trainer/trainer.h"

// The choices that depend on the memory there is. None of them changes a result.
typedef struct {
    SchedulerLimits sampling;
    bool recompute;
    size_t lasting_bytes, total_bytes;
} MemoryPlan;

// It points into itself, so it must not move.
typedef struct {
    const Job *job;
    const Assets *assets;
    const Outline *outline;
    Device *device;
    Group *group;
    MemoryPlan plan;
    char *memory;

    float *angles;
    Shards weights, reference_weights;
    Model policy, reference;
    Optimizer optimizer;

    Engine engine;
    Scorer scorer; // only with a KL term
    Trainer trainer;
} Roles;

// Fits the roles into `available` bytes by dry runs, or says how much is missing. The first five
// fields must be set.
bool roles_plan(Roles *roles, size_t available, Error *error);
// Takes the memory, and loads the reference.
bool roles_allocate(Roles *roles, Error *error);
// Loads the policy from the model's files, and starts the optimizer afresh. All workers call it.
void roles_load_policy(Roles *roles);
void roles_free(Roles *roles);
