// A linear layer under tensor parallelism, forward and backward, with the LoRA adapters of its tensors.
//
// An adapter is never merged into its weight: every role adds (x · Aᵀ) · Bᵀ to the weight's result, in
// the same order. Where a factor's GEMM sums over the sharded axis, it has the weight's leaves.
#pragma once

#include "model/parallel.h"

typedef struct {
    Linear b;       // its `param` is the target's, which is cut in the same way
    int32_t factor; // B's index among the adapters
    int32_t output; // the first of the projection's outputs that it adds to
} LoraB;

// Memory that all of a pass's projections share.
typedef struct {
    SumScratch sums;
    float *wide; // with adapters: [rows, outputs or inputs] a result before it is rounded
} ProjectionScratch;

typedef struct {
    const Model *model;
    Linear weight;
    ProjectionScratch scratch;

    int32_t adapters;   // of its tensors, those that have one; the rest is set if any has
    Linear a;           // their As, as one matrix
    int32_t first_a;    // its index among the adapters
    LoraB b[MAX_FUSED]; // [adapters]
    void *low_rank;     // operand [rows, adapters, rank] x · Aᵀ
} Projection;

// Of the fused matrix that starts with a block's tensor of this kind. The caller gives it its memory.
Projection projection_of(const Model *model, int32_t block, int32_t kind);

// Whether shards cut its inputs, and not its outputs.
bool projection_is_row_parallel(const Projection *projection);
// The columns that it needs in ProjectionScratch.wide.
int64_t projection_wide_columns(const Projection *projection);

// Below, x and d_y are operand [rows, ...].

// From the residual stream to this shard's part of a sublayer. y is operand.
void column_parallel_forward(const Projection *projection, void *y, Epilogue epilogue, const void *x,
                             int32_t rows);
// From the shards' parts back to the stream. It returns what the stream's own rows become, which are `addend`
// before, and may use y for that. With no y it only computes what backward needs.
TreeSum row_parallel_forward(const Projection *projection, float *y, const float *addend, const void *x,
                             int32_t rows);

typedef struct {
    const Shards *trained; // receives the gradient of the adapters if the model has any, or else the weight's
    void *d_low_rank;      // like Projection.low_rank
} ProjectionGradients;

// Returns d_x, for the shard's own rows.
TreeSum column_parallel_backward(const Projection *projection, ProjectionGradients gradients, const void *d_y,
                                 const void *x, int32_t rows);
// d_x is operand.
void row_parallel_backward(const Projection *projection, ProjectionGradients gradients, void *d_x,
                           Epilogue epilogue, const void *d_y, const void *x, int32_t rows);
