// What scoring and sampling both read of a row of logits.
#pragma once

#include "kernels/cuda/common.cuh"

struct LogitRow {
    const float *values;
    BlockSoftmax *blocks;
    int block_count;

    __device__ LogitRow(const Logits &logits, int64_t row) {
        block_count = logits.all_blocks ? logits.all_blocks : int(logits.stride / VOCAB_BLOCK);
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

constexpr int BLOCK_LANES = 4, LANE_LOGITS = VOCAB_BLOCK / BLOCK_LANES;

// A lane's logits of a block lie as a tensor core leaves them, so that the head's GEMM can end in this.
__device__ __forceinline__ int lane_column(int i) {
    return i / 2 * 8 + threadIdx.x % BLOCK_LANES * 2 + i % 2;
}

// Of the block that starts at column `first`. `logit_at(i)` is the one in lane_column(i).
template <typename Logit>
__device__ __forceinline__ BlockSoftmax block_softmax(const Logits &logits, int first, Logit logit_at) {
    float z[LANE_LOGITS], top = -INFINITY, sum = 0, moment = 0;
#pragma unroll
    for (int i = 0; i < LANE_LOGITS; i++) {
        z[i] = lane_column(i) < logits.vocab - first ? logit_at(i) * logits.scale : -INFINITY;
        top = fmaxf(top, z[i]);
    }
    top = lanes_reduce<BLOCK_LANES>(top, Max());
#pragma unroll
    for (float value : z) {
        float weight = value == -INFINITY ? 0 : fast_exp(value - top);
        sum += weight;
        moment = weight > 0 ? fmaf(weight, value - top, moment) : moment;
    }
    return {top, lanes_reduce<BLOCK_LANES>(sum, Sum()), lanes_reduce<BLOCK_LANES>(moment, Sum())};
}
