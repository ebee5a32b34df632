// The number formats of tensors.
#pragma once

#include <stddef.h>

typedef enum { DTYPE_F32, DTYPE_BF16, DTYPE_F16 } Dtype;

static inline size_t dtype_size(Dtype dtype) {
    return dtype == DTYPE_F32 ? 4 : 2;
}

// Both work on host memory, which need not be aligned. Narrowing rounds to nearest, ties to even.
void dtype_widen(float *out, const void *in, Dtype dtype, size_t count);
void dtype_narrow(void *out, Dtype dtype, const float *in, size_t count);
