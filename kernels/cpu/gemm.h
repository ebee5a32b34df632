// One thread's GEMM on operands that are in cache: the core of matmul and of attention.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/vector.h"

// The outputs that fit in registers at once.
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_COLS = TILE_VECTORS * LANES };

// out[r, c] = Σ x[r × x_stride + i × x_step] × y[i × y_stride + c], as one FMA chain in the order of i.
typedef struct {
    int64_t rows, cols, depth;
    const float *x, *y;
    float *out;
    int64_t x_stride, x_step, y_stride, out_stride;
    bool resume;           // the chains go on from `out`, not from zero
    const float *upcoming; // NULL, or TILE_ROWS × depth floats to fetch from memory meanwhile
} Gemm;

void KERNEL(multiply)(const Gemm *gemm);

// to[c × to_stride + r] = from[r × from_stride + c]. Each row of `to` gets zeros up to a whole vector.
void KERNEL(transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride, int64_t rows,
                       int64_t cols);
