// Continuous batching: decides which tokens the next batch computes, and whose state stays in the
// cache. It never
// touches a device, and since a row's result does not depend on its batch, nothing that it decides
// can change a sample.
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

// The fewest pages with which any one sample can finish.
int32_t scheduler_least_pages(int32_t length);
BatchLimits scheduler_batch_limits(SchedulerLimits limits);

// It takes the cache over, which has limits.pages.
Scheduler scheduler_create(SchedulerLimits limits, SequenceCache *cache, Parking parking);
void scheduler_free(Scheduler *scheduler);

// The episodes must stay where they are until they are dropped. One with the id of a parked sample is that
// sample's episode with more tokens, and takes its state over.
void scheduler_add(Scheduler *scheduler, Episode *episodes, int32_t count);

// The episode of a parked sample, or NULL.
Episode *scheduler_parked(const Scheduler *scheduler, int64_t id);

// Drops or parks the samples that have ended.
void scheduler_retire(Scheduler *scheduler);
// Says when a parked sample is expected back, or that it has no further turn. Other ids are ignored.
void scheduler_expect(Scheduler *scheduler, int64_t id, double now, double seconds);
void scheduler_release(Scheduler *scheduler, int64_t id);
// Gives up every sample, ended or not.
void scheduler_drop_all(Scheduler *scheduler);

// Retires samples, and fills `batch` and `draws`. The caller computes the batch, and appends a token to the
// episode of each draw. Returns false if no sample is left, or none can run before a parked one returns or
// is released.
bool scheduler_next(Scheduler *scheduler);
