// A ragged batch: the one description of work that decode, prefill, scoring and training share.
#pragma once

#include <stdint.h>

enum { PAGE_TOKENS = 32 };

// A run of rows that are consecutive tokens of one text. Its keys are a prefix, which the samples
// of a group share, and then its own. Each part has its own page list, so a prefix may end in the
// middle of a page and is never copied. Where it ends may change a row's rounding, so every role
// ends it at the same token.
typedef struct {
    int32_t first_row, rows;
    int32_t length; // keys that the last row sees, its own among them; row i is at position length - rows + i
    int32_t prefix_length; // keys [0, prefix_length) are in the prefix
    int32_t prefix_pages;  // where the prefix's list starts in Batch.pages
    int32_t own_pages;     // where the list for keys [prefix_length, length) starts
    int32_t
        follower_rows; // backward only: the rows right after these that have this sequence as their prefix
} Sequence;

// Sequences cover the rows in order, with no gaps.
//
// A batch that goes through backward holds whole texts, or a slice of their rows. Texts lie in consecutive
// slots, so slots[row] is earlier_slots + row, and only the first sequence can have begun in an earlier
// slice.
typedef struct {
    int32_t rows, sequence_count, page_count;
    int32_t length_limit;      // no sequence of this job is longer
    const int32_t *tokens;     // [rows]
    const int32_t *positions;  // [rows]
    const int32_t *slots;      // [rows] where each row's key and value are stored
    const Sequence *sequences; // [sequence_count]
    const int32_t *pages;      // [page_count] the slot of each page's first key, which need not be aligned
    const void *plan;          // what DeviceOps.stage added for its own kernels
    int32_t earlier_slots;     // backward only: the rows of earlier slices, whose keys get gradients too
    int32_t summed_heads;      // backward only: so many query heads share an entry of d_kv; 0 counts as 1
} Batch;

typedef struct {
    int32_t rows, sequences, pages;
    int32_t length; // of one sequence
} BatchLimits;

// The keys and values of one layer.
typedef struct {
    void *data; // operand [kv_heads, slots, 2, head_dim]: a key, then its value
    int64_t slots;
} KvCache;

typedef struct {
    int32_t heads, kv_heads, head_dim; // query head h reads KV head h / (heads / kv_heads)
} HeadShape;

// The entries of d_kv for one key. Each is the sum over a run of query heads that read one KV head.
static inline int32_t d_kv_entries(HeadShape shape, const Batch *batch) {
    return batch->summed_heads > 0 ? shape.heads / batch->summed_heads : shape.heads;
}
