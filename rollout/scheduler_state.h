// The samples that a scheduler holds, and what it has decided for the next batch.
#pragma once

#include "base/episode.h"
#include "rollout/cache.h"
#include "rollout/parking.h"

// A group's prompt but for its last token. Each sample begins with that token, whose row gives the
// sample's first draw.
typedef struct {
    CacheEntry *state;
    int32_t length;
    int32_t holders, unfinished; // of its samples: those with pages, which keep it in its own, and all
} Prefix;

typedef struct {
    Episode *episode;
    Prefix *prefix;
    CacheEntry *state; // a fork of the prefix's
    double due;        // while it is parked: when its tools are expected to be done
    bool is_resumed;   // it waits to begin a further turn
} Sample;

typedef struct {
    int32_t sequences;      // samples that run at once
    int32_t prefill_tokens; // rows of a batch beyond one for each sample
    int32_t pages;
    int32_t length; // of prompt and completion together
    bool parks;     // a sample that ends may have another turn
} SchedulerLimits;

// A row of the batch that yields the next token of `episode`.
typedef struct {
    Episode *episode;
    int32_t row;
} Draw;

typedef struct {
    SchedulerLimits limits;
    SequenceCache *cache;
    Parking parking;
    VECTOR(Sample)
    samples; // the first `running` run, and the rest wait: further turns, then in order of arrival
    size_t running;
    VECTOR(Sample) parked; // between two turns
    double now;            // on the clock of Sample.due
    ParkingCounts resumed;
    int64_t batches, preemptions;
    BatchBuilder batch;
    VECTOR(Draw) draws;
} Scheduler;
