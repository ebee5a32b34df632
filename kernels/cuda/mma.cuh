// What every GPU since Ampere has: copies into shared memory that run beside a thread's work, and GEMMs of
// one warp.
#pragma once

#include "kernels/cuda/fragments.cuh"

// A chunk is 16 bytes. Those past `bytes` become zeros, and are not read: a weight of 0 would not hide a NaN.
__device__ __forceinline__ void copy_chunk_start(uint32_t to, const bf16 *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

__device__ __forceinline__ void copy_chunk(uint32_t to, const bf16 *from, bool present) {
    copy_chunk_start(to, from, present ? 16 : 0);
}

// Otherwise it writes nothing.
__device__ __forceinline__ void copy_chunk_if(bool wanted, uint32_t to, const bf16 *from) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16;}" ::"r"(to),
        "l"(from), "r"(int(wanted))
        : "memory");
}

__device__ __forceinline__ void copies_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until at most PENDING of the thread's commits are unfinished.
template <int PENDING> __device__ __forceinline__ void copies_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four matrices of 8 × 8. Each lane gives the address of one row.
template <bool TRANSPOSED = false>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], uint32_t address) {
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
}

// sums[16, 8] += a[16, 16] · b[8, 16]ᵀ
__device__ __forceinline__ void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Of the group's rows, the warp's first.
__device__ __forceinline__ int warp_row() {
    return threadIdx.x % GROUP_THREADS / 32 * WARP_ROWS;
}
