// The GEMM for GPUs without wgmma. A block takes one tile of the output. All its threads copy operands into a
// ring of stages, and each warp multiplies its own share of the tile and hands the sums to an epilogue.
//
// Whatever the tiling, each sum is one chain of steps in the order of k, as it is on Hopper.
#pragma once

#include "kernels/cuda/gemm_epilogues.cuh"
#include "kernels/cuda/mma_operand.cuh"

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

template <typename T, MatmulForm FORM, int HALVES> struct WarpGemm {
    static constexpr int SLICES = T::DEPTH / 16;
    static constexpr int SHARES = T::STAGES > 2 ? SLICES : SLICES / 2; // the last must have time to arrive
    // A warp loads so many strips of a slice while it multiplies those before: all, if its registers allow.
    static constexpr int AT_ONCE = T::STRIPS * T::WARP_COLS <= 256 ? T::STRIPS : 1;

    const WarpGemmPlan &plan;
    StagedOperand<T, T::ROWS, FORM == MATMUL_WEIGHT_GRADIENT, true> a;
    StagedOperand<T, T::COLS, FORM != MATMUL_FORWARD, false, HALVES> b;
    uint32_t memory, reading, writing; // the ring, and two of its stages
    int next_span;
    int k_end = 0, k_left = 0; // where the span that is being fetched ends, and how far off that is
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
    if constexpr (TileEpilogue::HAS_LEAVES && FORM != MATMUL_WEIGHT_GRADIENT)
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
    // free, so each claims nearly its whole share of shared memory.
    grid.most_shared_bytes = cuda_of(device)->block_shared_bytes;
    if (cuda_of(device)->overlaps_launches)
        grid.shared_bytes =
            LARGER(grid.shared_bytes, grid.most_shared_bytes / busiest_share<T>(device, gemm) * 7 / 8);
    launch(device, warp_gemm_kernel<T, FORM, TileEpilogue>, grid, plan, tile_epilogue);
}
