// Which replica computes which micro-batch of an update, or of a forward-only task. No result depends on it.
#pragma once

#include "model/mesh.h"
#include "trainer/packing.h"

typedef struct {
    int32_t replica;
    int32_t micro; // its index, or -1 for a round that the replica sits out
    int32_t waves; // that it takes: in a round, the most of any
    bool is_last;  // of this replica's
} Deal;

typedef VECTOR(Deal) DealList;

// Each micro-batch, from the longest down, goes to the replica with the least work. Replicas with sharded
// weights work in rounds, so each gets as many as the others, and those of a round are alike in length.
// One of several slices goes to each member of a team. The caller frees the list's items.
DealList deal_micro_batches(MicroBatchList micro, int32_t micro_tokens, Mesh mesh);
