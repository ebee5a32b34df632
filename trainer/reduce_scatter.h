// Carries each micro-batch's gradient to the owners of its rows, who add it in micro-batch order.
// That order, and not the number of replicas, decides the bits of the sum.
//
// In a round, replicas 0 to active - 1 hold consecutive micro-batches. Every replica takes part,
// since each owns rows.
#pragma once

#include "trainer/optimizer.h"

typedef struct {
    const Optimizer *optimizer;
    Shards outgoing; // a micro-batch's gradient; only two neighbouring blocks exist at a time
    Shards *inboxes; // [replicas] this member's rows of one block, from each other replica
} ReduceScatter;

ReduceScatter reduce_scatter_allocate(const Optimizer *optimizer, Arena *arena);
void reduce_scatter_free(ReduceScatter *reduce_scatter);

// Call it for each block from the last to block 0, once `outgoing` holds that block. The block
// travels while the caller computes the next.
void reduce_scatter_block(const ReduceScatter *reduce_scatter, int32_t block, int32_t active);
