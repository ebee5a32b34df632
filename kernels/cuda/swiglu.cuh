// SwiGLU on a run of neighbouring values, for its own kernels and for the GEMMs that end in it.
#pragma once

#include "kernels/cuda/common.cuh"

__device__ __forceinline__ float sigmoid(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + fast_exp(-x)));
    return result;
}

template <int N> __device__ __forceinline__ Floats<N> swiglu(const Floats<N> &gate, Floats<N> up) {
#pragma unroll
    for (int i = 0; i < N; i++)
        up.at[i] *= gate.at[i] * sigmoid(gate.at[i]);
    return up;
}

// Turns `gate` and `up` into their gradients.
template <int N>
__device__ __forceinline__ void swiglu_backward(Floats<N> &gate, Floats<N> &up, const Floats<N> &d) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        float open = sigmoid(gate.at[i]), silu = gate.at[i] * open;
        gate.at[i] = d.at[i] * up.at[i] * fmaf(silu, 1 - open, open);
        up.at[i] = d.at[i] * silu;
    }
}
