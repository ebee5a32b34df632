// The number formats of tensors.
#pragma once

#include <stddef.h>

// No file holds the last three: the two of byte_float.h, and that of the gradient's sums.
typedef enum { DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_SIGNED8, DTYPE_UNSIGNED8, DTYPE_I32 } Dtype;

static inline size_t dtype_size(Dtype dtype) {
    return dtype == DTYPE_F32 || dtype == DTYPE_I32 ? 4 : dtype <= DTYPE_F16 ? 2 : 1;
}
