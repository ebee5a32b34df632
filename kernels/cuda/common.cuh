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

// A kernel that is over sooner than another can be launched calls this first of all.
__device__ __forceinline__ void let_later_kernels_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Into the L2 cache, which is coherent, so this is safe while an earlier kernel still writes.
__device__ __forceinline__ void prefetch(const void *line) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

// Every kernel calls this before it touches memory that a running kernel may write. It lets the next kernel's
// launch overlap this one's work, which is a good part of the time of a small kernel.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    let_later_kernels_start();
}

struct Grid {
    dim3 blocks, threads;
    size_t shared_bytes = 0;
    unsigned cluster = 1;         // blocks that run at once, and may reach each other's shared memory
    size_t most_shared_bytes = 0; // if launches differ: a later one must not lower a recorded one's limit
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
                                        int(LARGER(grid.shared_bytes, grid.most_shared_bytes))));
    cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                        {cudaLaunchAttributeClusterDimension}};
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].val.clusterDim = {grid.cluster, 1, 1};
    unsigned count = grid.cluster > 1 ? 2 : cuda_of(device)->overlaps_launches;
    cudaLaunchConfig_t config = {grid.blocks,         grid.threads, grid.shared_bytes,
                                 cuda_stream(device), attributes,   count};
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

// The compiler would give each bf16 a register of its own.
template <int N> struct alignas(SMALLER(2 * N, 16)) Packet<bf16, N> {
    std::conditional_t<N == 1, uint16_t, uint32_t> pairs[(N + 1) / 2];
};

__device__ __forceinline__ uint32_t rounded_pair(float first, float second) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

// Of two pairs of bf16, each sum rounded once. Ampere has no such instruction but the multiply-add.
__device__ __forceinline__ uint32_t add_pairs(uint32_t a, uint32_t b) {
    uint32_t sums;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sums) : "r"(a), "r"(0x3f803f80), "r"(b));
    return sums;
}

template <int N, typename T> __device__ __forceinline__ Packet<T, N> load_packet(const T *from) {
    return *reinterpret_cast<const Packet<T, N> *>(from);
}

template <int N, typename T> __device__ __forceinline__ void store_packet(T *to, const Packet<T, N> &packet) {
    *reinterpret_cast<Packet<T, N> *>(to) = packet;
}

template <int N, typename T> __device__ __forceinline__ Floats<N> widen(const Packet<T, N> &packet) {
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; i++) {
        if constexpr (std::is_same_v<T, bf16>)
            values.at[i] = __uint_as_float(i % 2 ? packet.pairs[i / 2] & 0xffff0000
                                                 : uint32_t(packet.pairs[i / 2]) << 16);
        else
            values.at[i] = float(packet.at[i]);
    }
    return values;
}

template <int N, typename T> __device__ __forceinline__ Floats<N> load(const T *from) {
    return widen(load_packet<N>(from));
}

template <int N, typename T> __device__ __forceinline__ void store(T *to, const Floats<N> &values) {
    Packet<T, N> packet;
#pragma unroll
    for (int i = 0; i < N; i++) {
        if constexpr (std::is_same_v<T, bf16>)
            packet.pairs[i / 2] = rounded_pair(values.at[i / 2 * 2], values.at[SMALLER(i | 1, N - 1)]);
        else
            packet.at[i] = T(values.at[i]);
    }
    store_packet(to, packet);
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
