// Tiles of vectors in shared memory, and the attention kernels' GEMMs with them. On Hopper a group
// of four warps multiplies as one, and elsewhere each warp for itself.
#pragma once

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/bulk_copy.cuh"
#include "kernels/cuda/mma.cuh"

static_assert(TILE == GROUP_ROWS, "a group holds a tile's rows");

// Smaller heads do not fill a panel.
template <int D> constexpr bool IN_GROUPS = HAS_WGMMA &&D >= PANEL_COLS;

// TILE vectors, as panels.
template <int D> struct alignas(PANEL_ALIGNMENT) Vectors {
    static constexpr int CHUNKS = D / 8, PANEL_BYTES = TILE * PANEL_ROW_BYTES; // a chunk is 16 bytes
    char bytes[CEIL_DIV(D, PANEL_COLS) * PANEL_BYTES];

    __device__ uint32_t chunk(int row, int index) const {
        return shared_address(bytes) + index / 8 * PANEL_BYTES + row * PANEL_ROW_BYTES +
               (index % 8 ^ row % 8) * 16;
    }
    // Of elements 16 k to 16 k + 15 of every vector.
    __device__ uint64_t describe_columns(int k) const {
        return describe_panels(shared_address(bytes)) + (k / 4 * PANEL_BYTES + k % 4 * 32) / 16;
    }
    // Of vectors 16 k to 16 k + 15.
    __device__ uint64_t describe_rows(int k) const {
        return describe_panels(shared_address(bytes), PANEL_BYTES) + k * PANEL_ROW_BYTES;
    }
};

// Operand [rows, width], from which tiles are fetched.
struct Source {
    CUtensorMap map; // only where the copy engine is used
    const bf16 *data;
    int width;

    Source(Device *device, const void *tensor, int64_t rows, int cols, int head_dim)
        : map(), data((const bf16 *)tensor), width(cols) {
        if (cuda_of(device)->has_wgmma && head_dim >= PANEL_COLS && rows > 0)
            map = map_panels(tensor, rows, cols, cols, WARP_ROWS, 1);
    }
};

// Where a vector of a row starts.
struct Column {
    const Source &source;
    int col;
};

// Keys and their values, or queries and their outputs' gradients.
template <int D> struct Tile {
    Vectors<D> part[2];

    // A warp brings its 16 rows, of which `count` exist. Whole pieces go by the copy engine, since every
    // later load of the multiprocessor would wait behind a thread's copies.
    __device__ void fetch(Column first, Column second, int row, int count, Barrier done) {
        if constexpr (IN_GROUPS<D>) {
            if (count >= WARP_ROWS)
                return fetch_whole(first, second, row, done);
        }
        int64_t start = int64_t(count > 0 ? row : 0) * first.source.width;
        fetch_some(first.source.data + start + first.col, second.source.data + start + second.col,
                   first.source.width, count);
    }

    __device__ void fetch_whole(Column first, Column second, int row, Barrier done) {
        if (threadIdx.x % 32 == 0) {
            done.expect(2 * WARP_ROWS * D * sizeof(bf16));
#pragma unroll
            for (int col = 0; col < 2 * D; col += PANEL_COLS) {
                Column from = col < D ? first : second;
                Box{&from.source.map, row, (from.col + col % D) / PANEL_COLS}.copy(
                    part[col / D].chunk(0, col % D / 8) + warp_row() * PANEL_ROW_BYTES, done);
            }
        }
        __syncwarp();
    }

    __device__ void fetch_some(const bf16 *first, const bf16 *second, int stride, int count) {
        constexpr int CHUNKS = Vectors<D>::CHUNKS, ROWS_AT_ONCE = 16 / CHUNKS;
        int lane = threadIdx.x % 32, which = lane / CHUNKS % 2;
        const bf16 *from = (which ? second : first) + lane % CHUNKS * 8;
#pragma unroll
        for (int step = 0; step < WARP_ROWS; step += ROWS_AT_ONCE) {
            int row = step + lane / (2 * CHUNKS);
            copy_chunk(part[which].chunk(row, lane % CHUNKS) + warp_row() * PANEL_ROW_BYTES,
                       from + row * stride, row < count);
        }
    }
};

// One of the thread's two rows, times `scale`.
template <int D, typename T>
__device__ __forceinline__ void store_row(T *row, const Sums<D> &sums, int half, float scale) {
#pragma unroll
    for (int n = 0; n < D / 8; n++)
        store(row + 8 * n + first_column(),
              Floats<2>{{sums.at[n][2 * half] * scale, sums.at[n][2 * half + 1] * scale}});
}

// The GEMMs below run within `work`, and are done when this returns. `results` are all that they write.
template <int D, typename Work, typename... Results>
__device__ __forceinline__ void multiply(Work work, Results &...results) {
    if constexpr (IN_GROUPS<D>) {
        (hold(results), ...);
        products_begin();
        work();
        products_commit();
        products_wait();
        (hold(results), ...);
    } else {
        work();
    }
}

// sums = left · rightᵀ, for N vectors of `right` from `first` on: all of them IN_GROUPS. `left` cannot stay
// in registers from tile to tile: ptxas 13.0 gives those of a wgmma's operand to other values, though the
// next turn of the loop needs them.
template <int D, int N>
__device__ __forceinline__ void dot_rows(Sums<N> &sums, const Vectors<D> &left, const Vectors<D> &right,
                                         int first = 0) {
    if constexpr (!IN_GROUPS<D>)
        sums = {};
#pragma unroll
    for (int k = 0; k < D / 16; k++) {
        if constexpr (IN_GROUPS<D>) {
            wgmma<false>(sums, left.describe_columns(k), right.describe_columns(k), k > 0);
        } else {
            int lane = threadIdx.x % 32;
            uint32_t a[4], b[4];
            load_matrices(a, left.chunk(warp_row() + lane % 16, 2 * k + lane / 16));
#pragma unroll
            for (int n = 0; n < N / 16; n++) {
                load_matrices(b, right.chunk(lane % 8 + lane / 16 * 8, 2 * k + lane / 8 % 2) +
                                     (first + 16 * n) * PANEL_ROW_BYTES);
                mma(sums.at[2 * n], a, b[0], b[1]);
                mma(sums.at[2 * n + 1], a, b[2], b[3]);
            }
        }
    }
}

// sums += weights · rows, likewise
template <int D, int N>
__device__ __forceinline__ void add_weighted_rows(Sums<D> &sums, const Operand<N> &weights,
                                                  const Vectors<D> &rows, int first = 0) {
#pragma unroll
    for (int k = 0; k < N / 16; k++) {
        if constexpr (IN_GROUPS<D>) {
            wgmma<true>(sums, weights.at[k], rows.describe_rows(k), true);
        } else {
#pragma unroll
            for (int n = 0; n < D / 16; n++) {
                uint32_t b[4];
                load_matrices<true>(b, rows.chunk(threadIdx.x % 16, 2 * n + threadIdx.x % 32 / 16) +
                                           (first + 16 * k) * PANEL_ROW_BYTES);
                mma(sums.at[2 * n], weights.at[k], b[0], b[1]);
                mma(sums.at[2 * n + 1], weights.at[k], b[2], b[3]);
            }
        }
    }
}
