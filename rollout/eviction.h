// Finds pages for the scheduler among the samples that are not running.
#pragma once

#include "rollout/scheduler_state.h"

typedef enum {
    NEED_WELCOME, // a further sample could run beside the others
    NEED_URGENT,  // a running sample cannot go on, or none can start
} Need;

// Evicts one entry of the cache, or returns false. It leaves alone what `spared`, which may be NULL, needs.
bool evict_idle(Scheduler *scheduler, Need need, const Sample *spared);
// Evicts the sample's own state, and its prefix if no other sample holds on to that.
void evict_sample(Scheduler *scheduler, Sample *sample);
