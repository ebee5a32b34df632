// The work lists that `stage` adds to a batch for the attention kernels. They lie on the device, so
// a recorded graph follows the batch as it grows. This header needs none of CUDA's, so that a GPU's
// memory can be planned without one.
#pragma once

#include "base/integers.h"
#include "base/random.h"
#include "kernels/device.h"

enum {
    TILE = 64,            // keys, and query pairs, that a group of warps takes at a time
    TASK_ROWS = 2 * TILE, // query pairs or keys of a task, except in decoding
    SEGMENT = 256,        // keys under one online softmax; segments are folded in order
};

// A query pair is a row with one of the query heads that share a KV head: pair i of a sequence is
// its row i / group, and head i % group. Pairs that share their keys thus share a tile.
typedef struct {
    Sequence sequence;
    int32_t first;         // a query pair, a segment or a row, by the list that this is in
    int32_t settled_tiles; // of a segment: those that hold no key of this batch
} WorkItem;

typedef struct {
    const WorkItem *items; // the longest first
    int32_t count;
} WorkList;

typedef struct {
    WorkList query_tiles;
    WorkList segments;  // only for a batch that splits; neighbours with one prefix are one sequence there
    WorkList key_tiles; // for backward: of the batch's own rows, and of the earlier slices' that they see
    uint32_t claims;    // of tasks, by the kernel that runs; 0 between kernels
} AttentionPlan;

SHARED_FORMULA int32_t segment_count(int32_t keys) {
    return (keys + SEGMENT - 1) / SEGMENT;
}

// The prefix and the sequence's own keys each have a last segment that is not full.
static inline int32_t segment_limit(int32_t length_limit) {
    return segment_count(length_limit) + 1;
}

enum { PARTIALS_BYTES = 256 << 20 };

// The most segments, over all rows, whose partial results fit in those.
static inline int64_t most_partials(HeadShape shape) {
    return PARTIALS_BYTES / ((int64_t)shape.heads * (shape.head_dim + 8) * (int64_t)sizeof(float));
}

enum { PART_ALIGNMENT = 16, STAGED_PARTS = 9 };

static inline size_t staged_batch_bytes(HeadShape shape, BatchLimits limits) {
    size_t rows = (size_t)limits.rows, sequences = (size_t)limits.sequences;
    size_t query_tiles = rows * (size_t)(shape.heads / shape.kv_heads) / TASK_ROWS + sequences;
    size_t segments = SMALLER(sequences * (size_t)segment_limit(limits.length), (size_t)most_partials(shape));
    size_t key_tiles = (rows + (size_t)limits.length) / TASK_ROWS + sequences + 2;
    return sizeof(AttentionPlan) + (3 * rows + (size_t)limits.pages) * sizeof(int32_t) +
           sequences * sizeof(Sequence) + (query_tiles + segments + key_tiles) * sizeof(WorkItem) +
           (size_t)STAGED_PARTS * PART_ALIGNMENT;
}
