// The number formats of tensors.
#pragma once

#include <stddef.h>

// The last two are those of byte_float.h, which no file holds.
typedef enum { DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_SIGNED8, DTYPE_UNSIGNED8 } Dtype;

static inline size_t dtype_size(Dtype dtype) {
    return dtype == DTYPE_F32 ? 4 : dtype <= DTYPE_F16 ? 2 : 1;
}
