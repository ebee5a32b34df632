// How the attention kernels go through a batch's work lists.
#pragma once

#include "kernels/cuda/backend.h"
#include "kernels/cuda/work_lists.h"

#include <assert.h>

static_assert((int)PARTIALS_BYTES <= (int)WORKSPACE_BYTES, "partial results lie in the workspace");

// A decode batch has too few query tiles to fill the GPU, so its segments run side by side, as long
// as their partial results fit in the workspace. Both ways give the same bits.
static inline bool attention_splits(const Batch *batch, HeadShape shape) {
    return batch->rows == batch->sequence_count && shape.heads / shape.kv_heads <= TILE &&
           (int64_t)batch->rows * segment_limit(batch->length_limit) <= most_partials(shape);
}
