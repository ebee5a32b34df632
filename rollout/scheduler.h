// Continuous batching: decides which tokens the next batch computes, and whose state stays in the cache. It
// never touches a device, and since the kernels are batch-invariant, nothing that it decides can change a
// sample.
#pragma once

#include "rollout/scheduler_state.h"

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
