// The work lists that `stage` adds to a batch for the attention kernels. They lie on the device, so
// a recorded graph follows the batch as it grows.
#pragma once

#include "kernels/cuda/backend.h"

enum {
    TILE = 64,     // keys, and query pairs, that a block takes at a time
    SEGMENT = 256, // keys under one online softmax; segments are folded in order
};

// A query pair is a row with one of the query heads that share a KV head: pair i of a sequence is
// its row i / group, and head i % group. Pairs that share their keys thus share a tile.
typedef struct {
    Sequence sequence;
    int32_t first; // a query pair, a segment or a row, by the list that this is in
} __attribute__((aligned(16))) WorkItem;

typedef struct {
    const WorkItem *items; // the longest first
    int32_t count;
} WorkList;

typedef struct {
    WorkList query_tiles;
    WorkList segments;  // only for a batch that splits
    WorkList key_tiles; // of the batch's own rows, for backward
} AttentionPlan;

static inline int32_t segment_limit(int32_t length_limit) {
    return (length_limit + SEGMENT - 1) / SEGMENT;
}

// A decode batch has too few query tiles to fill the GPU, so its segments run side by side, as long
// as their partial results fit in the workspace. Both ways give the same bits.
static inline bool attention_splits(const Batch *batch, HeadShape shape) {
    int64_t partials = (int64_t)batch->rows * shape.heads * segment_limit(batch->length_limit);
    return batch->rows == batch->sequence_count && shape.heads / shape.kv_heads <= TILE &&
           partials * (shape.head_dim + 2) * (int64_t)sizeof(float) <= WORKSPACE_BYTES;
}
