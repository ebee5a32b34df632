// Tensor parallelism: the sums that run over a model's shards, and the residual stream between them.
//
// A shard computes its subtree of each sum (kernels/leaves.h) for all rows. The stream is sequence-parallel:
// a reduce-scatter brings each shard the subtrees of its own rows, the next norm adds them, and an all-gather
// spreads what it gives. The group only carries bytes.
#pragma once

#include "model/model.h"

// Room for sums of up to [rows, width].
typedef struct {
    void *partial; // operand [parts, rows, width] this shard's subtree, or its parts
    void *inbox;   // operand [shards, own rows, width]
} SumScratch;

SumScratch sum_scratch_allocate(const Model *model, int32_t rows, int64_t width, Arena *arena);

static inline int32_t own_leaves(const Model *model) {
    return model->leaves / model_shards(model);
}

// A batch's rows lie in as many bands as there are leaves, and a shard has the bands of its own.
static inline int32_t band_rows(const Model *model, int32_t rows) {
    return CEIL_DIV(rows, model->leaves);
}

static inline int64_t most_own_rows(const Model *model, int32_t rows) {
    return SMALLER(own_leaves(model) * band_rows(model, rows), rows);
}

// May be empty.
Span own_rows(const Model *model, int32_t rows);

// This shard's leaves along the cut axis of a fused matrix. A KV head that several leaves hold counts in the
// first of them.
Leaves linear_leaves(const Model *model, Linear linear);

// A sum on its way to the shards that own its rows.
typedef struct {
    const Model *model;
    SumScratch scratch;
    int32_t rows, width;
    int32_t parts; // of scratch.partial
} Reduction;

Reduction reduction_of(const Model *model, SumScratch scratch, int32_t rows, int32_t width);

// Each starts a reduce-scatter: of x · weightᵀ for a row-parallel weight, or of what scratch.partial holds.
void reduction_start_forward(const Reduction *sum, Linear linear, const void *x);
void reduction_start(const Reduction *sum);
// Gives the sum of the shard's own rows, which lasts until the scratch is used again.
TreeSum reduction_finish(const Reduction *sum);
// Instead makes it an all-reduce, into operand [rows, width].
void reduction_finish_everywhere(const Reduction *sum, void *out);

// Writes this shard's subtree of d_y · weight for a column-parallel weight, as operand [parts, rows,
// x_stride].
void subtree_input_gradient(const Model *model, Linear linear, void *d_x, int32_t parts, const void *d_y,
                            int32_t rows);

// The norm of the stream's own rows, all-gathered into operand [rows, width]. Norm.rows is the whole batch's.
void stream_norm(const Model *model, void *out, Norm norm);
// Likewise with d_x_operand. It writes operand d_gain, and d_gains is memory [leaves, width] to work in.
void stream_norm_backward(const Model *model, NormGradients gradients, Norm norm, void *d_gain);

// In place. A shard's part of `values` is [starts[shard], starts[shard + 1]).
void parallel_all_gather(const Model *model, float *values, const int64_t *starts);
