// Frozen weights that live in host memory, and come to the device for a phase.
//
// They take memory that other phases use too. The phase's first pass fetches each block while it computes
// the one before, and later passes find them there.
#pragma once

#include "model/shards.h"

typedef struct {
    const Shards *home; // in a HostBlock
    Shards weights;     // on the device
    bool has_arrived;
} OffloadedWeights;

// `home` must have been placed by shards_allocate.
OffloadedWeights offloaded_allocate(const Shards *home, Arena *arena);
void offloaded_free(OffloadedWeights *offloaded);

// A pass calls it before it reads each block, for all blocks in order. NULL is fine.
void offloaded_await(OffloadedWeights *offloaded, int32_t block);

// Call it before anything else uses the memory.
static inline void offloaded_evict(OffloadedWeights *offloaded) {
    offloaded->has_arrived = false;
}
