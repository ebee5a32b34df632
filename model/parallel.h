// Tensor parallelism: the sums that run over a model's shards.
//
// Each such sum is cut into Model.leaves parts, which stay fp32 and are added by one fixed tree. A
// shard holds a whole subtree, so every number of shards that divides the leaves gives the same bits.
// The group only carries the parts. With one leaf, each function here is a plain GEMM.
#pragma once

#include "model/model.h"

// Room for sums of up to `size` elements.
typedef struct {
    float *leaves; // [this shard's leaves, size]
    float *inbox;  // [shards, size / shards] this shard's slice of each shard's subtree
} SumScratch;

SumScratch sum_scratch_allocate(const Model *model, int64_t size, Arena *arena);

// y = addend + x · weightᵀ on every shard, for a row-parallel weight: a GEMM and an all-reduce.
void parallel_forward(const Model *model, SumScratch scratch, Linear linear, float *y, const float *addend,
                      const void *x, int32_t rows);
// d_x = d_y · weight on every shard, for a column-parallel weight.
void parallel_input_gradient(const Model *model, SumScratch scratch, Linear linear, float *d_x,
                             const void *d_y, int32_t rows);

// An all-reduce in place, for values that only one shard holds, the others holding 0, since the result
// must not depend on the number of shards.
void parallel_all_reduce_disjoint(const Model *model, SumScratch scratch, float *values, int64_t size);

// An all-gather of `values` among shards first to first + count - 1, this one among them.
// That of shard first + i is [starts[i], starts[i + 1]).
void parallel_all_gather(const Model *model, float *values, const int64_t *starts, int32_t first,
                         int32_t count);

static inline int32_t own_leaves(const Model *model) {
    return model->leaves / model_shards(model);
}

// A leaf's part of this shard's box, along the sharded axis. A KV head that several leaves hold counts
// in the first of them.
Span leaf_span(const Model *model, int32_t param, int32_t leaf);
