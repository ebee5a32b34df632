// The GEMM for GPUs without wgmma. A block takes one tile of the output. All its threads copy operands into a
// ring of stages, and each warp multiplies its own share of the tile and hands the sums to an epilogue.
//
// Whatever the tiling, each sum is one chain of steps in the order of k, as it is on Hopper.
#pragma once

#include "kernels/cuda/gemm_epilogues.cuh"
#include "kernels/cuda/mma.cuh"

// DOWN × ACROSS warps each hold STRIPS × 16 rows by WARP_COLS columns. A stage is DEPTH values of k, in
// slices of 16.
template <int DOWN_, int ACROSS_, int STRIPS_, int WARP_COLS_, int STAGES_, int DEPTH_ = 64>
struct WarpTiling {
    static constexpr int DOWN = DOWN_, ACROSS = ACROSS_, STRIPS = STRIPS_, WARP_COLS = WARP_COLS_,
                         STAGES = STAGES_, DEPTH = DEPTH_;
    static constexpr int ROWS = DOWN * STRIPS * WARP_ROWS, COLS = ACROSS * WARP_COLS,
                         THREADS = DOWN * ACROSS * 32;
    static constexpr int A_BYTES = ROWS * DEPTH * 2, STAGE_BYTES = A_BYTES + COLS * DEPTH * 2;
    static constexpr int BYTES = STAGES * STAGE_BYTES;
};

// A sum that is not cut is one leaf of one span.
struct WarpGemmPlan {
    const bf16 *a, *b;
    uint32_t a_stride, b_stride; // in bytes
    int m, n;                    // with gate and up, `n` counts one of them
    int row_tiles, col_tiles;
    int part_leaves;
    bool prefetches_b; // while the kernel before still runs
    struct {
        int steps, pops; // a step goes through one stage
        int first_span;
    } leaves[MAX_LEAVES];
    Span spans[MAX_LEAVES * (LEAF_SPANS + 1)]; // an empty one ends each part
};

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

template <typename T, MatmulForm FORM, int HALVES> struct WarpGemm {
    static constexpr int SLICES = T::DEPTH / 16;
    static constexpr int SHARES = T::STAGES > 2 ? SLICES : SLICES / 2; // the last must have time to arrive
    // A warp loads so many strips of a slice while it multiplies those before: all, if its registers allow.
    static constexpr int AT_ONCE = T::STRIPS * T::WARP_COLS <= 256 ? T::STRIPS : 1;

    const WarpGemmPlan &plan;
    StagedOperand<T, T::ROWS, FORM == MATMUL_WEIGHT_GRADIENT, true> a;
    StagedOperand<T, T::COLS, FORM != MATMUL_FORWARD, false, HALVES> b;
    uint32_t memory, reading, writing; // the ring, and two of its stages
    int next_span, k_end = 0,
                   k_left = 0; // where the span that is being fetched ends, and how far off that is
    uint32_t left[SLICES][T::STRIPS][4], right[SLICES][T::WARP_COLS / 16][4]; // few are live at once
    Sums<T::WARP_COLS> sums[T::STRIPS];

    __device__ static int warp_first_row() {
        return threadIdx.x / 32 % T::DOWN * T::STRIPS * WARP_ROWS;
    }
    __device__ static int warp_first_col() {
        return threadIdx.x / 32 / T::DOWN * T::WARP_COLS;
    }

    __device__ WarpGemm(const WarpGemmPlan &of, char *shared, int row, int col)
        : plan(of), a(of.a, of.a_stride, of.m, row, warp_first_row()),
          b(of.b, of.b_stride, of.n, col, warp_first_col()), memory(shared_address(shared)), reading(memory),
          writing(memory), next_span(of.leaves[blockIdx.y * of.part_leaves].first_span) {
    }

    __device__ uint32_t after(uint32_t stage) const {
        return stage == memory + (T::STAGES - 1) * T::STAGE_BYTES ? memory : stage + T::STAGE_BYTES;
    }

    __device__ void advance(int k) {
        a.advance(k);
        b.advance(k);
        k_left -= k;
    }

    // What is rare lies behind one branch. Past the part's end nothing is fetched.
    __device__ void begin_stage() {
        advance(T::DEPTH);
        if (__builtin_expect(k_left >= T::DEPTH, true))
            return;
        if (k_left <= 0) {
            Span span = plan.spans[next_span];
            next_span += span.count > 0;
            advance(span.first - (k_end - k_left));
            k_end = span.first + span.count, k_left = span.count;
        }
        if (k_left > 0 && k_left < T::DEPTH) {
            a.fetch_short(writing, k_left);
            b.fetch_short(writing + T::A_BYTES, k_left);
        }
    }

    __device__ void fetch(int share) {
        if (share == 0)
            begin_stage();
        a.template fetch<SHARES>(writing, share, k_left >= T::DEPTH);
        b.template fetch<SHARES>(writing + T::A_BYTES, share, k_left >= T::DEPTH);
        if (share == SHARES - 1) {
            copies_commit();
            writing = after(writing);
        }
    }

    // A stage's first strip waits for it, and frees the stage before.
    __device__ void load_and_fetch(int slice, int first) {
        if (slice == 0 && first == 0) {
            copies_wait<T::STAGES - 2>();
            __syncthreads();
        }
#pragma unroll
        for (int strip = first; strip < first + AT_ONCE; strip++)
            a.load(left[slice][strip], reading, strip * WARP_ROWS, 16 * slice);
#pragma unroll
        for (int col = 0; first == 0 && col < T::WARP_COLS; col += 16)
            b.load(right[slice][col / 16], reading + T::A_BYTES, col, 16 * slice);
        if (slice == SLICES - 1 && first + AT_ONCE == T::STRIPS)
            reading = after(reading);
        if (slice < SHARES && first == 0)
            fetch(slice);
    }

    __device__ void start() {
        if (plan.prefetches_b)
            b.prefetch_start(plan.spans[next_span]);
        await_earlier_kernels();
#pragma unroll 1
        for (int stage = 0; stage < T::STAGES - 1; stage++)
#pragma unroll
            for (int share = 0; share < SHARES; share++)
                fetch(share);
        load_and_fetch(0, 0);
    }

    // Back and forth, so that each instruction shares an operand with the one before.
    __device__ void multiply(int slice, int first) {
        constexpr int BLOCKS = T::WARP_COLS / 8;
#pragma unroll
        for (int i = 0; i < BLOCKS * AT_ONCE; i++) {
            int n = first % 2 ? BLOCKS - 1 - i / AT_ONCE : i / AT_ONCE;
            int strip = first + (n % 2 ? AT_ONCE - 1 - i % AT_ONCE : i % AT_ONCE);
            const uint32_t *pair = &right[slice][n / 2][n % 2 * 2];
            mma(sums[strip].at[n % HALVES * BLOCKS / 2 + n / HALVES], left[slice][strip], pair[0], pair[1]);
        }
    }

    __device__ void multiply_leaf(int leaf) {
#pragma unroll
        for (Sums<T::WARP_COLS> &strip : sums)
            strip = {};
#pragma unroll 1
        for (int steps = plan.leaves[leaf].steps; steps > 0; steps--)
#pragma unroll
            for (int i = 0; i < SLICES * T::STRIPS; i += AT_ONCE) {
                load_and_fetch((i + AT_ONCE) / T::STRIPS % SLICES, (i + AT_ONCE) % T::STRIPS);
                multiply(i / T::STRIPS, i % T::STRIPS);
            }
    }

    // The stack lies in local memory: it is touched once a leaf, and the registers are full.
    __device__ void multiply_tree() {
        Operand<T::WARP_COLS> top[T::STRIPS], below[TREE_DEPTH][T::STRIPS];
        int first = blockIdx.y * plan.part_leaves, depth = 0;
#pragma unroll 1
        for (int leaf = first;; leaf++) {
            multiply_leaf(leaf);
            if (plan.part_leaves == 1)
                return;
#pragma unroll
            for (int strip = 0; strip < T::STRIPS; strip++)
                top[strip] = rounded(sums[strip]);
#pragma unroll 1
            for (int pops = plan.leaves[leaf].pops; pops > 0; pops--) {
                depth--;
#pragma unroll
                for (int strip = 0; strip < T::STRIPS; strip++)
                    add_to(top[strip], Operand<T::WARP_COLS>(below[depth][strip]));
            }
            if (leaf == first + plan.part_leaves - 1)
                break;
#pragma unroll
            for (int strip = 0; strip < T::STRIPS; strip++)
                below[depth][strip] = top[strip];
            depth++;
        }
#pragma unroll
        for (int strip = 0; strip < T::STRIPS; strip++)
            each_element(sums[strip], [&](float &sum, int half, int col) {
                sum = widen(Packet<bf16, 2>{{rounded_pair(top[strip], col / 8, half)}}).at[col % 2];
            });
    }

    // Epilogues place a warp's rows as in a group of four.
    template <typename TileEpilogue>
    __device__ void finish(const TileEpilogue &tile_epilogue, int row, int col) {
        row += warp_first_row() - warp_row();
        col += warp_first_col() / HALVES;
        auto next = tile_epilogue.template prepare<T::WARP_COLS>(row, col);
#pragma unroll
        for (int strip = 0; strip < T::STRIPS; strip++, row += WARP_ROWS) {
            auto inputs = next;
            if (strip + 1 < T::STRIPS)
                next = tile_epilogue.template prepare<T::WARP_COLS>(row + WARP_ROWS, col);
            tile_epilogue.finish(sums[strip], row, col, inputs, false);
        }
    }
};

// Any GEMM's own output, so that one kernel serves them all.
struct StoreProduct : TileEpilogue {
    void *out;
    const float *addend;
    bool wide;

    template <int N> __device__ void finish(Sums<N> &sums, int row, int col, Nothing, bool) const {
        int64_t part = blockIdx.y * stride * rows;
        TileEpilogue whole_runs = {rows, cols / 8 * 8, stride};
        if (cols % 8 != 0)
            finish_ragged_run(sums, row, col, part);
        if (addend) {
            AddAndStore adding = {{whole_runs, (float *)out}, addend};
            Sums<N> addends = adding.prepare<N>(row, col);
            adding.finish(sums, row, col, addends, false);
        } else if (wide) {
            StoreWide{whole_runs, (float *)out}.finish(sums, row, col);
        } else {
            StoreOperand{whole_runs}.put((bf16 *)out + part, sums, row, col);
        }
    }

    template <int N> __device__ void finish_ragged_run(Sums<N> &sums, int row, int col, int64_t part) const {
        int first = cols / 8 * 8;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int own = first + first_column() + i % 2;
            float sum = 0;
#pragma unroll
            for (int at = 0; at < N; at += 8)
                sum = col + at == first ? sums.at[at / 8][i] : sum;
            if (unsigned(first - col) >= N || own >= cols || row + own_row(i / 2) >= rows)
                continue;
            int64_t index = part + (row + own_row(i / 2)) * stride + own;
            if (wide)
                ((float *)out)[index] = addend ? sum + addend[index] : sum;
            else
                ((bf16 *)out)[index] = __float2bfloat16_rn(sum);
        }
    }
};

template <typename TileEpilogue> constexpr int HALVES_OF = TileEpilogue::WEIGHTS == GATE_AND_UP ? 2 : 1;

template <typename T, MatmulForm FORM, typename TileEpilogue>
static __global__ void __launch_bounds__(T::THREADS)
    warp_gemm_kernel(const __grid_constant__ WarpGemmPlan plan,
                     const __grid_constant__ TileEpilogue tile_epilogue) {
    extern __shared__ __align__(PANEL_ALIGNMENT) char shared[];
    // A band of rows stays in the L2 cache while all the columns pass by.
    constexpr int BAND = 2048 / T::ROWS, HALVES = HALVES_OF<TileEpilogue>;
    int first = blockIdx.x / (BAND * plan.col_tiles) * BAND, height = min(BAND, plan.row_tiles - first);
    int tile = blockIdx.x - first * plan.col_tiles;
    int row = (first + tile % height) * T::ROWS, col = tile / height * (T::COLS / HALVES);
    WarpGemm<T, FORM, HALVES> gemm(plan, shared, row, col);
    gemm.start();
    if constexpr (std::is_same_v<TileEpilogue, StoreProduct> && FORM != MATMUL_WEIGHT_GRADIENT)
        gemm.multiply_tree();
    else
        gemm.multiply_leaf(0);
    gemm.finish(tile_epilogue, row, col);
}

inline int parts_of(const Matmul &gemm) {
    return gemm.leaves ? gemm.parts : 1;
}

// The most blocks that fall to one multiprocessor.
template <typename T> int64_t busiest_share(Device *device, const Matmul &gemm) {
    int64_t tiles = int64_t(CEIL_DIV(gemm.m, T::ROWS)) * CEIL_DIV(gemm.n, T::COLS) * parts_of(gemm);
    return CEIL_DIV(tiles, cuda_of(device)->multiprocessors);
}

inline void plan_leaves(WarpGemmPlan &plan, const Matmul &gemm, int depth) {
    const Leaves whole = {1, {{{0, gemm.k}}}}, &leaves = gemm.leaves ? *gemm.leaves : whole;
    plan.part_leaves = leaves.count / parts_of(gemm);
    for (int leaf = 0, spans = 0; leaf < leaves.count; leaf++) {
        plan.leaves[leaf] = {0, tree_pops(plan.part_leaves, leaf % plan.part_leaves), spans};
        for (Span span : leaves.spans[leaf])
            if (span.count > 0) {
                plan.spans[spans++] = span;
                plan.leaves[leaf].steps += CEIL_DIV(span.count, depth);
            }
        if ((leaf + 1) % plan.part_leaves == 0)
            plan.spans[spans++] = {};
    }
}

template <typename T, MatmulForm FORM, typename TileEpilogue>
void launch_warp_gemm(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) {
    WarpGemmPlan plan = {(const bf16 *)gemm.a,
                         (const bf16 *)gemm.b,
                         uint32_t(gemm.a_stride * sizeof(bf16)),
                         uint32_t(gemm.b_stride * sizeof(bf16)),
                         gemm.m,
                         gemm.n / HALVES_OF<TileEpilogue>,
                         CEIL_DIV(gemm.m, T::ROWS),
                         CEIL_DIV(gemm.n, T::COLS)};
    plan.prefetches_b = gemm.b_is_settled && cuda_of(device)->overlaps_launches;
    plan_leaves(plan, gemm, T::DEPTH);
    Grid grid = {dim3(plan.row_tiles * plan.col_tiles, parts_of(gemm)), T::THREADS, T::BYTES};
    // Blocks that start while an earlier kernel runs would crowd onto the multiprocessors that it has left
    // free.
    if (cuda_of(device)->overlaps_launches)
        grid.shared_bytes = LARGER(grid.shared_bytes, size_t(cuda_of(device)->block_shared_bytes /
                                                             busiest_share<T>(device, gemm) * 7 / 8));
    launch(device, warp_gemm_kernel<T, FORM, TileEpilogue>, grid, plan, tile_epilogue);
}
