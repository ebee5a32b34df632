// Between fp32 and the other dtypes, in host memory that need not be aligned.
#pragma once

#include "base/dtype.h"

void dtype_widen(float *out, const void *in, Dtype dtype, size_t count);
// Rounds to nearest; for 16 bits, ties to even.
void dtype_narrow(void *out, Dtype dtype, const float *in, size_t count);
