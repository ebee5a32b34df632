// Which replica computes which micro-batch of an update. No result depends on it.
#pragma once

#include "model/mesh.h"
#include "trainer/packing.h"

typedef struct {
    int32_t replica;
    int32_t micro; // its index, or -1 for a round that the replica sits out
    bool is_last;  // of this replica's
} Deal;

typedef VECTOR(Deal) DealList;

// Each micro-batch, from the longest down, goes to the replica with the least work. Replicas with sharded
// weights work in rounds, so each gets as many as the others, and those of a round are alike in length.
// The caller frees the list's items.
DealList deal_micro_batches(MicroBatchList micro, Mesh mesh);
