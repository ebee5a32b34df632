// The sampling engine: runs the scheduler's batches on the device, and ends samples.
#pragma once

#include "model/head.h"
#include "rollout/scheduler.h"

typedef struct {
    uint64_t key; // with an episode's id and a position, it decides a draw
    float temperature;
    Truncation keep;
    int32_t max_new_tokens;
    const int32_t *eos_ids;
    int32_t eos_count;
} Sampling;

// Any of these may be NULL.
typedef struct {
    bool (*meets_stop)(void *context, const Episode *episode); // after each token
    void (*ended)(void *context, const Episode *episode);
    void (*progressed)(void *context); // after each batch
    void *context;
} SamplingHooks;

typedef struct {
    const Model *model;
    SchedulerLimits limits;
    Activations activations;
    Head head;
    void *requests, *results; // on the device, for each draw: its random bits and row; its token and score
} Engine;

// The engine keeps nothing in its memory between calls, so other roles may use the same bytes, and
// no key outlives the weights that made it.
Engine engine_place(const Model *model, SchedulerLimits limits, Arena *arena);
void engine_free(Engine *engine);

// Completes the episodes. Returns how often a sample was pre-empted.
int64_t engine_generate(const Engine *engine, Episode *episodes, int32_t count, const Sampling *sampling,
                        SamplingHooks hooks);
