// The pieces of the attention kernels: tiles in shared memory, and tensor-core products with them.
//
// A block has four warps, and each holds 16 rows in registers, as mma.m16n8k16 lays them out: a
// thread has rows lane / 4 and lane / 4 + 8, and of every 8 columns the two from 2 (lane % 4).
#pragma once

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/common.cuh"

constexpr int THREADS = 128, WARP_ROWS = 16;

// TILE rows of two vectors: a key and its value, or a query and its output's gradient. The padding
// spreads a column over all banks.
template <int D> struct Tile {
    static constexpr int STRIDE = 2 * D + 8, CHUNKS = 2 * D / 8; // a chunk is 16 bytes
    bf16 rows[TILE][STRIDE];
};

// [16, N] fp32. Element i of a block of 8 columns is in the thread's row i / 2.
template <int N> struct Sums { float at[N / 8][4]; };

// [16, N] bf16, as the left operand.
template <int N> struct Operand { uint32_t at[N / 16][4]; };

__device__ __forceinline__ int first_column() {
    return threadIdx.x % 4 * 2;
}

// Of the block's 64 rows, the thread's row `half`.
__device__ __forceinline__ int own_row(int half) {
    return threadIdx.x / 32 * WARP_ROWS + threadIdx.x % 32 / 4 + 8 * half;
}

__device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return uint32_t(__cvta_generic_to_shared(pointer));
}

// What is not `present` becomes zeros, and is not read: a masked weight of 0 would not hide a NaN.
__device__ __forceinline__ void copy_chunk(bf16 *to, const bf16 *from, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(present ? 16 : 0)
                 : "memory");
}

// Runs `use(index, buffer)` for tiles first to end - 1, while `fetch(index, buffer)` brings the next one
// into the other buffer.
template <typename Fetch, typename Use>
__device__ __forceinline__ void stream_tiles(int first, int end, Fetch fetch, Use use) {
    fetch(first, first % 2);
    asm volatile("cp.async.commit_group;");
    for (int index = first; index < end; index++) {
        if (index + 1 < end)
            fetch(index + 1, (index + 1) % 2);
        asm volatile("cp.async.commit_group;\n cp.async.wait_group 1;" ::: "memory");
        __syncthreads();
        use(index, index % 2);
        __syncthreads();
    }
}

// Fetches a sequence's keys and values through its pages, tile after tile. Each warp brings 16 keys,
// and looks their slots up one tile ahead.
template <int D> struct KeyFetcher {
    const Sequence &sequence;
    const int32_t *pages;
    const bf16 *cache; // of one KV head
    int end;           // keys from here on are absent
    int slot;          // of this lane's key in the next tile, or -1

    __device__ void look_up(int tile) {
        int key = tile * TILE + threadIdx.x / 32 * WARP_ROWS + threadIdx.x % WARP_ROWS;
        slot = key < end ? key_slot(&sequence, pages, key) : -1;
    }

    __device__ void fetch(int tile, Tile<D> &into) {
        constexpr int CHUNKS = Tile<D>::CHUNKS;
#pragma unroll
        for (int i = threadIdx.x % 32, step = 0; step < WARP_ROWS * CHUNKS / 32; step++, i += 32) {
            int from = __shfl_sync(ALL_LANES, slot, i / CHUNKS), col = i % CHUNKS * 8;
            copy_chunk(&into.rows[threadIdx.x / 32 * WARP_ROWS + i / CHUNKS][col],
                       cache + int64_t(max(from, 0)) * 2 * D + col, from >= 0);
        }
        look_up(tile + 1);
    }
};

template <int D> __device__ __forceinline__ const bf16 *cache_of(KvCache kv, int kv_head) {
    return (const bf16 *)kv.data + kv_head * kv.slots * 2 * D;
}

// The thread's two query pairs of a tile. One outside the sequence repeats the nearest, and is not stored.
struct Queries {
    int64_t index[2]; // into [rows, heads]
    int position[2];
    bool is_real[2];
    int key_end;               // for the whole tile
    int warp_first, warp_last; // positions; the last is -1 for a warp with no pairs

    __device__ Queries(const Sequence &sequence, int first_pair, HeadShape shape, int kv_head) {
        int group = shape.heads / shape.kv_heads, last_pair = sequence.rows * group - 1;
        int start = sequence.length - sequence.rows, warp_pair = first_pair + threadIdx.x / 32 * WARP_ROWS;
        for (int half = 0; half < 2; half++) {
            int wanted = first_pair + own_row(half), pair = max(min(wanted, last_pair), 0),
                row = pair / group;
            index[half] = int64_t(sequence.first_row + row) * shape.heads + kv_head * group + pair % group;
            position[half] = start + row;
            is_real[half] = pair == wanted;
        }
        key_end = start + min(first_pair + TILE - 1, last_pair) / group + 1;
        warp_first = start + warp_pair / group;
        warp_last = warp_pair < 0 || warp_pair > last_pair
                        ? -1
                        : start + min(warp_pair + WARP_ROWS - 1, last_pair) / group;
    }
};

// From the thread's two rows in global memory.
template <int D> __device__ __forceinline__ Operand<D> load_operand(const bf16 *upper, const bf16 *lower) {
    Operand<D> operand;
#pragma unroll
    for (int k = 0; k < D / 16; k++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            operand.at[k][i] =
                *(const uint32_t *)((i % 2 ? lower : upper) + 16 * k + i / 2 * 8 + first_column());
    return operand;
}

// One of the thread's two rows, times `scale`.
template <int D, typename T>
__device__ __forceinline__ void store_row(T *row, const Sums<D> &sums, int half, float scale) {
#pragma unroll
    for (int n = 0; n < D / 8; n++)
        store(row + 8 * n + first_column(),
              Floats<2>{{sums.at[n][2 * half] * scale, sums.at[n][2 * half + 1] * scale}});
}

// Calls `visit(value, half, column)` on each of the thread's elements.
template <int N, typename Visit> __device__ __forceinline__ void each_element(Sums<N> &sums, Visit visit) {
#pragma unroll
    for (int n = 0; n < N / 8; n++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            visit(sums.at[n][i], i / 2, 8 * n + i % 2);
}

__device__ __forceinline__ void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// [16, D] · [N, D]ᵀ, where the right side is N rows of a tile, from `corner`.
template <int N, int D>
__device__ __forceinline__ Sums<N> dot_rows(const Operand<D> &left, const bf16 *corner) {
    int lane = threadIdx.x % 32;
    uint32_t mine = shared_address(corner + (lane % 8 + lane / 16 * 8) * Tile<D>::STRIDE + lane / 8 % 2 * 8);
    Sums<N> sums = {};
#pragma unroll
    for (int k = 0; k < D / 16; k++) {
#pragma unroll
        for (int n = 0; n < N / 16; n++) {
            uint32_t b[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                         : "r"(mine + uint32_t(sizeof(bf16)) * 16 * (n * Tile<D>::STRIDE + k)));
            mma(sums.at[2 * n], left.at[k], b[0], b[1]);
            mma(sums.at[2 * n + 1], left.at[k], b[2], b[3]);
        }
    }
    return sums;
}

// sums += [16, N] · [N, D]: N rows of a tile, from `corner`, under weights that are rounded to bf16.
template <int N, int D>
__device__ __forceinline__ void add_weighted_rows(Sums<D> &sums, const Sums<N> &weights, const bf16 *corner) {
    int lane = threadIdx.x % 32;
    uint32_t mine = shared_address(corner + lane % 16 * Tile<D>::STRIDE + lane / 16 * 8);
#pragma unroll
    for (int k = 0; k < N / 16; k++) {
        uint32_t a[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float *two = &weights.at[2 * k + i / 2][i % 2 * 2];
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(a[i]) : "f"(two[1]), "f"(two[0]));
        }
#pragma unroll
        for (int n = 0; n < D / 16; n++) {
            uint32_t b[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                         : "r"(mine + uint32_t(sizeof(bf16)) * 16 * (k * Tile<D>::STRIDE + n)));
            mma(sums.at[2 * n], a, b[0], b[1]);
            mma(sums.at[2 * n + 1], a, b[2], b[3]);
        }
    }
}

// Scores are kept in base 2.
inline float score_scale(HeadShape shape) {
    return LOG2_E / sqrtf(float(shape.head_dim));
}

// The grid for a list that the host knows only a bound of. Blocks past its end leave at once.
inline unsigned query_tile_bound(const Batch *batch, HeadShape shape) {
    return unsigned(int64_t(batch->rows) * (shape.heads / shape.kv_heads) / TILE + batch->sequence_count);
}
