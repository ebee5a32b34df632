// One row of logits, as scoring and sampling read it.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vector.h"

#include <float.h>

typedef struct {
    const float *values;
    BlockSoftmax *blocks;
    int64_t vocab, block_count;
    float scale;
    int32_t first; // see Logits
} LogitRow;

static inline LogitRow logit_row(const Logits *logits, int64_t row) {
    int64_t blocks = logits->all_blocks ? logits->all_blocks : logits->stride / VOCAB_BLOCK;
    return (LogitRow){logits->values + row * logits->stride,
                      logits->blocks + row * blocks,
                      logits->vocab,
                      blocks,
                      logits->scale,
                      logits->first};
}

// The largest scaled logit that is a number.
static inline float row_maximum(LogitRow row) {
    float maximum = -FLT_MAX;
    for (int64_t block = 0; block < row.block_count; block++)
        maximum = LARGER(row.blocks[block].max, maximum);
    return maximum;
}

// Writes a block's VOCAB_BLOCK scaled logits, with -∞ past the vocabulary.
static inline void scale_block(float *z, LogitRow row, int64_t block) {
    for (int64_t i = 0; i < VOCAB_BLOCK; i += LANES)
        vec_store(z + i, vec_load(row.values + block * VOCAB_BLOCK + i) * row.scale);
    for (int64_t i = row.vocab - block * VOCAB_BLOCK; i < VOCAB_BLOCK; i++)
        z[i] = -INFINITY;
}
