// Tries, on random data, whether a device's GEMM keeps its bits. cuBLASLt does not promise that.
#pragma once

#include "kernels/device.h"

typedef struct {
    MatmulForm form;
    int32_t m, n, k;
    bool wide, adds;
    EpilogueKind epilogue;
    int32_t m_parts, n_parts; // that a higher TP would cut these into; 0 is 1
    bool is_leaf;             // of a longer sum
} GemmTrial;

// Whether the result is the same with its epilogue fused and apart, in each such part, and for a forward
// GEMM in any smaller batch. One that does not fit in the device's free memory is not tried.
bool gemm_is_invariant(Device *device, GemmTrial trial);
