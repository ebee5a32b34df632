// Matrices in registers, as tensor cores lay them out. A warp holds 16 rows: a thread has rows lane / 4
// and lane / 4 + 8, and of every 8 columns the two from 2 (lane % 4). Four warps make a group of 64 rows.
#pragma once

#include "kernels/cuda/common.cuh"

constexpr int WARP_ROWS = 16, GROUP_ROWS = 64, GROUP_THREADS = 128;

// [16, N] fp32. Element i of a block of 8 columns is in the thread's row i / 2.
template <int N> struct Sums { float at[N / 8][4]; };

// [16, N] bf16, as the left operand.
template <int N> struct alignas(16) Operand { uint32_t at[N / 16][4]; };

__device__ __forceinline__ int first_column() {
    return threadIdx.x % 4 * 2;
}

// Of the group's rows, the thread's row `half`.
__device__ __forceinline__ int own_row(int half) {
    return threadIdx.x % GROUP_THREADS / 32 * WARP_ROWS + threadIdx.x % 32 / 4 + 8 * half;
}

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return uint32_t(__cvta_generic_to_shared(pointer));
}

// Calls `visit(value, half, column)` on each of the thread's elements.
template <int N, typename Visit> __device__ __forceinline__ void each_element(Sums<N> &sums, Visit visit) {
#pragma unroll
    for (int n = 0; n < N / 8; n++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            visit(sums.at[n][i], i / 2, 8 * n + i % 2);
}

template <int N> __device__ __forceinline__ float &element(Sums<N> &sums, int half, int col) {
    return sums.at[col / 8][2 * half + col % 2];
}

// The thread's two elements of a row and a block of columns, as bf16.
template <int N> __device__ __forceinline__ uint32_t rounded_pair(const Sums<N> &sums, int block, int half) {
    return rounded_pair(sums.at[block][2 * half], sums.at[block][2 * half + 1]);
}

template <int N>
__device__ __forceinline__ uint32_t rounded_pair(const Operand<N> &sums, int block, int half) {
    return sums.at[block / 2][block % 2 * 2 + half];
}

template <int N> __device__ __forceinline__ void add_to(Operand<N> &sums, const Operand<N> &more) {
#pragma unroll
    for (int i = 0; i < N / 4; i++)
        sums.at[i / 4][i % 4] = add_pairs(sums.at[i / 4][i % 4], more.at[i / 4][i % 4]);
}

template <int N> __device__ __forceinline__ Operand<N> rounded(const Sums<N> &sums) {
    Operand<N> operand;
#pragma unroll
    for (int i = 0; i < N / 4; i++)
        operand.at[i / 4][i % 4] = rounded_pair(sums, i / 2, i % 2);
    return operand;
}

// Rounded sums, dealt out so that a thread has runs of 8 columns: 16 bytes for each access.
template <int BLOCKS> struct Runs {
    static constexpr int COUNT = CEIL_DIV(2 * BLOCKS, 4);
    int half, block; // half is 2 for a run that does not exist

    __device__ explicit Runs(int run) : half(4 * run / BLOCKS), block(4 * run % BLOCKS + threadIdx.x % 4) {
        if (4 * run % BLOCKS + 4 > BLOCKS && block >= BLOCKS) // the compiler settles the first test
            half++, block -= BLOCKS;
    }

    // Four lanes transpose their pairs.
    template <typename Matrix>
    __device__ static Packet<bf16, 8> values(const Matrix &sums, int run, int first_block = 0) {
        uint32_t pairs[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            pairs[i] = rounded_pair(sums, first_block + (4 * run + i) % BLOCKS, (4 * run + i) / BLOCKS % 2);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int distance = i < 2 ? 1 : 2, low = i < 2 ? 2 * i : i - 2;
            bool is_high = threadIdx.x & distance;
            uint32_t got = __shfl_xor_sync(ALL_LANES, is_high ? pairs[low] : pairs[low + distance], distance);
            pairs[low] = is_high ? got : pairs[low];
            pairs[low + distance] = is_high ? pairs[low + distance] : got;
        }
        return {{pairs[0], pairs[1], pairs[2], pairs[3]}};
    }
};
