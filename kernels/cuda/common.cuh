// What all kernels share. They are compiled with no automatic FMA, so every rounding is written out.
#pragma once

#include <cuda_bf16.h>
#include <type_traits>

#include "base/integers.h"
#include "kernels/cuda/backend.h"
#include "kernels/formulas.h"

using bf16 = __nv_bfloat16;

constexpr unsigned ALL_LANES = 0xffffffff;
constexpr float LOG2_E = 1.4426950408889634F;

// Every kernel calls this before it touches memory. It lets the next kernel's launch overlap this
// one's work, which is a good part of the time of a small kernel.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Grid {
    dim3 blocks, threads;
    size_t shared_bytes = 0;
};

// A thread for each of `count` things.
inline Grid grid_for(int64_t count, unsigned threads = 256) {
    return {unsigned(CEIL_DIV(count, threads)), threads};
}

__device__ __forceinline__ int64_t thread_index() {
    return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

template <typename... Parameters, typename... Arguments>
void launch(Device *device, void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
    if (grid.blocks.x == 0 || grid.blocks.y == 0)
        return;
    if (grid.shared_bytes > 32 << 10)
        CUDA_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        int(grid.shared_bytes)));
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {grid.blocks,         grid.threads, grid.shared_bytes,
                                 cuda_stream(device), &overlap,     cuda_of(device)->overlaps_launches};
    CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, Parameters(arguments)...));
}

// Calls `work` with head_dim as a compile-time constant.
template <typename Work> void with_head_dim(int32_t head_dim, Work work) {
    switch (head_dim) {
    case 16:
        return work(std::integral_constant<int, 16>());
    case 32:
        return work(std::integral_constant<int, 32>());
    case 64:
        return work(std::integral_constant<int, 64>());
    default:
        REQUIRE(head_dim == 128);
        return work(std::integral_constant<int, 128>());
    }
}

// N neighbouring values, which move to and from memory in wide accesses.
template <int N> struct Floats { float at[N]; };

template <typename T, int N> struct alignas(SMALLER(sizeof(T) * N, 16)) Packet { T at[N]; };

template <int N, typename T> __device__ __forceinline__ Floats<N> load(const T *from) {
    Packet<T, N> packet = *reinterpret_cast<const Packet<T, N> *>(from);
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; i++)
        values.at[i] = float(packet.at[i]);
    return values;
}

template <int N, typename T> __device__ __forceinline__ void store(T *to, const Floats<N> &values) {
    Packet<T, N> packet;
#pragma unroll
    for (int i = 0; i < N; i++)
        packet.at[i] = T(values.at[i]);
    *reinterpret_cast<Packet<T, N> *>(to) = packet;
}

__device__ __forceinline__ float fast_exp2(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

__device__ __forceinline__ float fast_exp(float x) {
    return fast_exp2(x * LOG2_E);
}

struct Sum {
    template <typename T> __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

struct Max {
    template <typename T> __device__ T operator()(T a, T b) const {
        return max(a, b);
    }
};

// Over each run of LANES lanes, all of which get the result.
template <int LANES = 32, typename T, typename Join>
__device__ __forceinline__ T lanes_reduce(T value, Join join) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Over a block of THREADS threads, all of which get the result.
template <int THREADS, typename T, typename Join>
__device__ __forceinline__ T block_reduce(T value, Join join) {
    __shared__ T of_warp[THREADS / 32];
    value = lanes_reduce(value, join);
    __syncthreads(); // an earlier call's readers are done
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return lanes_reduce<THREADS / 32>(of_warp[threadIdx.x % (THREADS / 32)], join);
}

// Of element `at` of a region. Whole rows, the usual case, need no division.
__device__ __forceinline__ int64_t logical_index(const Region &region, int64_t at) {
    return region.first +
           (region.cols == region.stride ? at : at / region.cols * region.stride + at % region.cols);
}
