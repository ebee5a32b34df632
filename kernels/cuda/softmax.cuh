// What scoring and sampling both read of a row of logits.
#pragma once

#include "kernels/cuda/common.cuh"

struct LogitRow {
    const float *values;
    BlockSoftmax *blocks;
    int block_count;

    __device__ LogitRow(const Logits &logits, int64_t row) : block_count(int(logits.stride / VOCAB_BLOCK)) {
        values = logits.values + row * logits.stride;
        blocks = logits.blocks + row * block_count;
    }

    // The largest scaled logit. The whole block calls it.
    template <int THREADS> __device__ float largest() const {
        float top = -INFINITY;
        for (int i = threadIdx.x; i < block_count; i += THREADS)
            top = fmaxf(top, blocks[i].max);
        return block_reduce<THREADS>(top, Max());
    }
};
