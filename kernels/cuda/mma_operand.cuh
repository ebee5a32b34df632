// The way of an operand of the mma.sync GEMM: from its matrix, through shared memory, into registers.
#pragma once

#include "kernels/cuda/mma.cuh"

// One operand's share of a stage: LINES rows or columns of the output, by DEPTH values of k. It lies in
// shared memory as it does in the matrix, where k runs down the rows if K_DOWN. Of a matrix with two HALVES,
// it has eight rows of each in turn.
template <typename T, int LINES, bool K_DOWN, bool IS_LEFT, int HALVES = 1> struct StagedOperand {
    static constexpr int ROWS = K_DOWN ? T::DEPTH : LINES, CHUNKS = (K_DOWN ? LINES : T::DEPTH) / 8;
    static constexpr int ROW_BYTES = 16 * CHUNKS, ROWS_AT_ONCE = T::THREADS / CHUNKS;
    static constexpr int COPIES = ROWS / ROWS_AT_ONCE, ROW_STEP = ROWS_AT_ONCE / HALVES; // in the matrix
    static_assert(CHUNKS % 8 == 0 && T::THREADS % CHUNKS == 0 && ROWS % ROWS_AT_ONCE == 0 &&
                  ROW_STEP % 8 == 0);

    const char *from; // the thread's first chunk of the stage that is being fetched
    uint32_t stride;
    int lines_left; // from that chunk on
    uint32_t to, fragments;

    // Swizzled, so that the same chunk of eight rows lies in all banks. The place of a sum of rows and chunks
    // with no bits in common is the XOR of their places.
    __device__ static constexpr uint32_t place(int row, int chunk) {
        return row * ROW_BYTES + (chunk ^ row % 8) * 16;
    }
    // The bits that a swizzle does not touch are added, which an instruction does for free.
    __device__ static uint32_t moved(uint32_t start, int row, int chunk) {
        constexpr uint32_t SWIZZLED = 8 * 16 - 1;
        return (start ^ (place(row, chunk) & SWIZZLED)) + (place(row, chunk) & ~SWIZZLED);
    }
    __device__ static int own_line() {
        int row = threadIdx.x / CHUNKS;
        return K_DOWN ? threadIdx.x % CHUNKS * 8 : row / (8 * HALVES) * 8 + row % 8;
    }
    __device__ static int own_k() {
        return K_DOWN ? threadIdx.x / CHUNKS : threadIdx.x % CHUNKS * 8;
    }

    // The tile starts at the matrix's line `first`, and the warp at the tile's `warp_line`.
    __device__ StagedOperand(const bf16 *matrix, uint32_t row_bytes, int lines, int first, int warp_line)
        : stride(row_bytes), lines_left(lines - first - own_line()),
          to(place(threadIdx.x / CHUNKS, threadIdx.x % CHUNKS)) {
        int line = threadIdx.x / CHUNKS / 8 % HALVES * lines + first + own_line(), lane = threadIdx.x % 32;
        from = (const char *)(matrix + (K_DOWN ? line : own_k())) + int64_t(K_DOWN ? own_k() : line) * stride;
        int far_line = IS_LEFT ? lane / 8 % 2 : lane / 16, far_k = IS_LEFT ? lane / 16 : lane / 8 % 2;
        fragments = K_DOWN ? place(8 * far_k + lane % 8, warp_line / 8 + far_line)
                           : place(warp_line + 8 * far_line + lane % 8, far_k);
    }

    __device__ void advance(int k) {
        from += int64_t(k) * (K_DOWN ? stride : sizeof(bf16));
    }
    __device__ const bf16 *source(int copy) const {
        return (const bf16 *)(from + uint64_t(copy * ROW_STEP) * stride);
    }

    // Starts one of SHARES shares of the copies. Lines past the matrix stay as they are: their sums are not
    // stored.
    template <int SHARES> __device__ void fetch(uint32_t stage, int share, bool is_full) const {
        int limit = is_full ? lines_left : 0;
#pragma unroll
        for (int i = share * COPIES / SHARES; i < (share + 1) * COPIES / SHARES; i++)
            copy_chunk_if((K_DOWN ? 0 : i * ROW_STEP) < limit, stage + moved(to, i * ROWS_AT_ONCE, 0),
                          source(i));
    }

    // Into the L2 cache, what the first stages will fetch. The threads of a row take a line each.
    __device__ void prefetch_start(Span span) const {
        int k = own_k() * 8;
#pragma unroll
        for (int i = 0; i < COPIES; i++)
            if (!K_DOWN && k < min(span.count, T::STAGES * T::DEPTH) && i * ROW_STEP < lines_left)
                prefetch(source(i) + span.first + k - own_k());
    }

    // Of a stage that is not full: zeros follow its `count` values of k.
    __device__ void fetch_short(uint32_t stage, int count) const {
        int rows = K_DOWN ? count - own_k() : lines_left, cols = K_DOWN ? lines_left : count - own_k();
#pragma unroll 1
        for (int i = 0; i < COPIES; i++)
            copy_chunk_start(stage + moved(to, i * ROWS_AT_ONCE, 0), source(i),
                             i * ROW_STEP < rows ? 2 * max(min(cols, 8), 0) : 0);
    }

    // 16 lines from the warp's `line` on, by 16 values of k.
    __device__ void load(uint32_t (&into)[4], uint32_t stage, int line, int k) const {
        load_matrices<K_DOWN>(
            into, stage + (K_DOWN ? moved(fragments, k, line / 8) : moved(fragments, line, k / 8)));
    }
};
