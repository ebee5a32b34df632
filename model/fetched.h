// Weights that a device does not keep whole, and fetches a block at a time, each while it computes another.
// They take memory that other phases use too. There are two sources, and one may feed the other:
//
// - The host, for offloaded weights. A phase's first pass fetches them, and later passes find them there.
// - The replicas, for sharded weights (ZeRO-3). Every pass gathers every block, into two buffers that take
//   turns, so all replicas must make the same calls in the same order.
//
// A tensor keeps its address throughout.
#pragma once

#include "comm/relays.h"
#include "model/shards.h"

typedef struct {
    const Shards *home; // what lasts: partitioned if the weights are sharded
    Shards landed;      // its copy on the device, with no `data` unless it lies in a HostBlock
    Shards gathered;    // whole, with no `data` unless it is partitioned
    Relays relays;
    bool has_landed;
} FetchedWeights;

// `home` must have been placed by shards_allocate. `replicas` is needed only if it is partitioned.
FetchedWeights fetched_allocate(const Shards *home, bool is_on_host, Group *replicas, Arena *arena);
void fetched_free(FetchedWeights *fetched);

// What a pass computes with.
static inline const Shards *fetched_weights(const FetchedWeights *fetched) {
    return fetched->gathered.data ? &fetched->gathered : &fetched->landed;
}

// Call it before anything else uses the memory.
static inline void fetched_evict(FetchedWeights *fetched) {
    fetched->has_landed = false;
}

// The rest do nothing with NULL.

// A forward pass calls it before it reads each block, for all blocks in order. It may not read the earlier
// ones after that, but for a tied embedding.
void fetched_await(FetchedWeights *fetched, int32_t block);
// In place of a forward pass, on a replica that has nothing to compute.
void fetched_skip_forward(FetchedWeights *fetched);

// The backward pass that follows calls these around each block, from the last on.
void fetched_begin_backward(FetchedWeights *fetched, int32_t block);
void fetched_end_backward(FetchedWeights *fetched);
