// The sampling engine: runs the scheduler's batches on the device, and ends samples.
#pragma once

#include "model/head.h"
#include "rollout/scheduler.h"
#include "rollout/swap.h"

typedef struct {
    uint64_t key; // with an episode's id and a position, it decides a draw
    float temperature;
    Truncation keep;
    int32_t max_new_tokens;
    const int32_t *eos_ids;
    int32_t eos_count;
    int32_t version; // of the weights
    ParkingPolicy parking;
    double host_bytes; // for the KV of parked samples
} Sampling;

// Any of these may be NULL.
typedef struct {
    bool (*meets_stop)(void *context, const Episode *episode); // after each token
    void (*ended)(void *context, const Episode *episode);
    void *context;
} SamplingHooks;

typedef struct {
    const Model *model;
    SchedulerLimits limits;
    Activations activations;
    Head head;
    void *requests, *results; // on the device, for each draw: its random bits and row; its token and score
    Swap swap;                // only if samples park
} Engine;

// The engine keeps nothing in its memory between generations, so other roles may use the same bytes, and
// no KV outlives the weights that made it.
Engine engine_allocate(const Model *model, SchedulerLimits limits, Arena *arena);
void engine_free(Engine *engine);

// A stretch of sampling under one set of weights. Episodes may join it at any time, and come back for
// further turns. It must not move.
typedef struct {
    const Engine *engine;
    Sampling sampling;
    SamplingHooks hooks;
    Scheduler scheduler;
    Swap swap;
    double token_seconds;     // the quickest that a row has been computed, or 0
    void *requests, *results; // on the host
    Batch batch;
    int32_t draws;            // with padding
    VECTOR(Episode *) unread; // of each draw whose token is still on its way: its episode, or NULL
    int32_t unread_draws;     // with padding
} Generation;

void generation_begin(Generation *run, const Engine *engine, Sampling sampling, SamplingHooks hooks);
// The episodes may have tokens already. They must stay where they are until the generation ends, or a
// further turn takes their place.
void generation_add(Generation *run, Episode *episodes, int32_t count);
// Computes one batch, or returns false if no episode can run.
bool generation_step(Generation *run);
// Whether it has any episode left, parked ones included.
bool generation_is_busy(const Generation *run);
// What this device has measured. The scheduler goes by its own copy, which must be the same on all shards.
ParkingCosts generation_costs(const Generation *run);
// Unfinished episodes go to the `ended` hook as they are.
void generation_end(Generation *run);
