// Tensor parallelism: the sums that run over a model's shards.
//
// Each such sum is cut into Model.leaves parts, which stay fp32 and are added by one fixed tree. A
// shard holds a whole subtree, so every number of shards that divides the leaves gives the same bits.
// The group only carries the parts. With one leaf, each function here is a plain product.
#pragma once

#include "model/model.h"

// Room for sums of up to `size` elements.
typedef struct {
    float *leaves; // [this shard's leaves, size]
    float *inbox;  // [shards, size / shards] this shard's slice of each shard's subtree
} SumScratch;

SumScratch sum_scratch_place(const Model *model, int64_t size, Arena *arena);

// y = addend + x · weightᵀ on every shard, for a weight that is sharded by its inputs.
void parallel_forward(const Model *model, SumScratch scratch, Linear linear, float *y, const float *addend,
                      const void *x, int32_t rows);
// d_x = d_y · weight on every shard, for a weight that is sharded by its outputs.
void parallel_input_gradient(const Model *model, SumScratch scratch, Linear linear, float *d_x,
                             const void *d_y, int32_t rows);

// Adds `values` over the shards, in place. It is for values that only one shard holds, the others
// holding 0, since the result must not depend on the number of shards.
void parallel_merge(const Model *model, SumScratch scratch, float *values, int64_t size);

// Shards first to first + count - 1, this one among them, give each other their parts of `values`.
// That of shard first + i is [starts[i], starts[i + 1]).
void parallel_share(const Model *model, float *values, const int64_t *starts, int32_t first, int32_t count);

// Whether this shard's forward product, or its leaves', gives a row the same bits in any batch up to `rows`.
bool parallel_is_batch_invariant(const Model *model, Linear linear, int32_t rows, bool wide);
