// The GEMM for Hopper. A block goes through tiles of the output: one thread copies operands into
// a ring of stages, and one or two groups of warps multiply them and hand the sums to an epilogue.
//
// Whatever the tiling, each sum, or each of its leaves, is one chain of steps in the order of k, as it is in
// cuBLASLt.
#pragma once

#include "kernels/cuda/bulk_copy.cuh"

enum Teamwork {
    ALONE,     // one group
    ALTERNATE, // two groups with tiles of their own, so that one's epilogue hides behind the other's GEMMs
    TOGETHER,  // two groups with halves of one tile, so that one's pause after a leaf hides likewise
};

// A group holds STRIPS × 64 rows by COLS columns, and a stage is DEPTH panels of k. The two blocks of a
// PAIRED cluster take tiles of the same columns, and each fetches half of `b` for both.
template <Teamwork TEAM_, int STRIPS_, int COLS_, int DEPTH_ = 1, bool PAIRED = false> struct Tiling {
    static constexpr Teamwork TEAM = TEAM_;
    static constexpr int STRIPS = STRIPS_, COLS = COLS_, DEPTH = DEPTH_, BLOCKS = PAIRED ? 2 : 1;
    static constexpr int GROUPS = TEAM == ALONE ? 1 : 2;
    static constexpr int SHARERS = TEAM == TOGETHER ? 2 : 1; // of a tile
    static constexpr int ROWS = SHARERS * STRIPS * GROUP_ROWS, THREADS = (GROUPS + 1) * GROUP_THREADS;
    // Otherwise it leaves registers for the next kernel, which can then start early.
    static constexpr bool TAKES_ALL_REGISTERS = GROUPS == 2 && STRIPS * COLS > 144;
    static constexpr int A_BYTES = DEPTH * ROWS * PANEL_ROW_BYTES, B_BYTES = DEPTH * COLS * PANEL_ROW_BYTES;
};

// How a tile's columns lie in `b`.
enum Weights {
    BY_ROWS,     // [n, k]
    GATE_AND_UP, // [2, n, k]: a tile has the same columns of both
    BY_COLUMNS,  // [k, n]
};

struct GemmPlan {
    CUtensorMap a, b;
    CUtensorMap short_a;      // for a last tile that is not full: the copy engine is slow past a matrix's end
    int rows;                 // of `a`, up to a multiple of 8
    int up;                   // the row of `b` where the second half starts
    int row_tiles, col_tiles; // a cluster's tiles count as one
    int stages;               // a step goes through one
    bool b_is_settled;        // so the first steps' `b` is fetched while the kernel before still runs

    // Without leaves, there is one of each.
    int parts, part_leaves;
    int leaf_steps[MAX_LEAVES];
    int first_spans[MAX_LEAVES + 1];     // of each part
    Span spans[MAX_LEAVES * LEAF_SPANS]; // in steps; none is empty
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <typename T, typename TileEpilogue> struct GemmBlock {
    static constexpr Weights WEIGHTS = TileEpilogue::WEIGHTS;
    static constexpr int WIDTH = WEIGHTS == GATE_AND_UP ? T::COLS / 2 : T::COLS;
    static constexpr int B_BOXES = WEIGHTS == GATE_AND_UP ? 2 : T::BLOCKS,
                         STAGE_BYTES = T::A_BYTES + T::B_BYTES;
    static_assert(T::DEPTH == 1 || (B_BOXES == 1 && WEIGHTS == BY_ROWS),
                  "the boxes of `b` must follow each other");

    const GemmPlan &plan;
    uint32_t memory;
    Ring ring;

    __device__ GemmBlock(const GemmPlan &of, char *shared)
        : plan(of), memory(shared_address(shared)),
          ring((RingBarriers *)(shared + of.stages * STAGE_BYTES), of.stages) {
    }

    __device__ uint32_t a_panels(int stage) const {
        return memory + stage * STAGE_BYTES;
    }
    __device__ uint32_t b_panels(int stage) const {
        return a_panels(stage) + T::A_BYTES;
    }

    __device__ static int first_tile() {
        return blockIdx.x / T::BLOCKS;
    }
    __device__ static int tile_stride() {
        return gridDim.x / T::BLOCKS;
    }
    __device__ int parts() const {
        return TileEpilogue::HAS_LEAVES ? plan.parts : 1;
    }
    __device__ int tile_count() const {
        return plan.row_tiles * plan.col_tiles * parts();
    }

    struct Corner {
        int row, col, part;
    };

    // A band of rows stays in the L2 cache while all the columns pass by.
    __device__ Corner corner_of(int tile) const {
        constexpr int BAND = 2048 / (T::ROWS * T::BLOCKS);
        int part = tile % parts();
        tile /= parts();
        int first = tile / (BAND * plan.col_tiles) * BAND, height = min(BAND, plan.row_tiles - first);
        tile -= first * plan.col_tiles;
        return {int((first + tile % height) * T::BLOCKS + blockIdx.x % T::BLOCKS) * T::ROWS,
                tile / height * WIDTH, part};
    }

    __device__ Box b_box(int col, int step, int which) const {
        if (WEIGHTS == BY_COLUMNS)
            return {&plan.b, step * PANEL_COLS + which * PANEL_COLS / B_BOXES, col / PANEL_COLS};
        return {&plan.b, col + which * (WEIGHTS == GATE_AND_UP ? plan.up : T::COLS / 2), step * T::DEPTH};
    }

    // That are fetched. The tile's other rows stay as they are, and their sums are not stored.
    __device__ int a_rows(Corner corner) const {
        return max(min(plan.rows - corner.row, T::ROWS), 0);
    }

    __device__ void fetch_a(Corner corner, int step) const {
        if (a_rows(corner) > 0)
            Box{a_rows(corner) == T::ROWS ? &plan.a : &plan.short_a, corner.row, step * T::DEPTH}.copy(
                a_panels(ring.at), ring.filled(ring.at));
    }

    __device__ void fetch_b(Corner corner, int step, int stage) const {
        ring.filled(stage).arrive_expecting(T::DEPTH * a_rows(corner) * PANEL_ROW_BYTES + T::B_BYTES);
        for (int which = blockIdx.x % T::BLOCKS; which < B_BOXES; which += T::BLOCKS) {
            uint32_t to = b_panels(stage) + which * T::B_BYTES / B_BOXES;
            if (T::BLOCKS == 2)
                b_box(corner.col, step, which).copy_to_both(to, ring.filled(stage));
            else
                b_box(corner.col, step, which).copy(to, ring.filled(stage));
        }
    }

    __device__ void fetch() {
        Corner corner = corner_of(first_tile());
        prefetch_map(a_rows(corner) == T::ROWS ? &plan.a : &plan.short_a);
        Span span = plan.spans[plan.first_spans[corner.part]];
        int early = plan.b_is_settled ? min(plan.stages, span.count) : 0;
        for (int step = 0; step < early; step++)
            fetch_b(corner, span.first + step, step);
        await_earlier_kernels();
        for (int tile = first_tile(); tile < tile_count(); tile += tile_stride()) {
            corner = corner_of(tile);
            for (int i = plan.first_spans[corner.part]; i < plan.first_spans[corner.part + 1];
                 i++, early = 0) {
                span = plan.spans[i];
                for (int step = 0; step < span.count; step++, ring.advance()) {
                    if (step >= early) {
                        ring.await_emptied();
                        fetch_b(corner, span.first + step, ring.at);
                    }
                    fetch_a(corner, span.first + step);
                }
            }
        }
    }

    __device__ void release(int stage) const {
        int lane = threadIdx.x % 32;
        if (T::BLOCKS == 2 && lane < 2)
            ring.emptied(stage).arrive_in(lane);
        if (T::BLOCKS == 1 && lane == 0)
            ring.emptied(stage).arrive();
    }

    // Of 16 values of k, from `first` on in this stage.
    __device__ uint64_t describe_b(int first) const {
        constexpr int BOX_ROWS = PANEL_COLS / B_BOXES;
        if (WEIGHTS == BY_COLUMNS)
            return describe_panels(b_panels(ring.at), BOX_ROWS * PANEL_ROW_BYTES) +
                   (first / BOX_ROWS * T::B_BYTES / B_BOXES + first % BOX_ROWS * PANEL_ROW_BYTES) / 16;
        return describe_panels(b_panels(ring.at)) +
               (first / PANEL_COLS * T::COLS * PANEL_ROW_BYTES + first % PANEL_COLS * 2) / 16;
    }

    using Strips = Sums<T::COLS>[T::STRIPS];

    // The last step is still running when it returns.
    __device__ void start_products(Strips &sums, int steps, int first_row, int panel_rows) {
        __builtin_assume(steps > 0); // or the compiler may wait for each GEMM before the next
#pragma unroll 1
        for (int step = 0; step < steps; step++, ring.advance()) {
            ring.await_filled();
            uint64_t a = describe_panels(a_panels(ring.at) + first_row * PANEL_ROW_BYTES);
            products_begin();
#pragma unroll
            for (int k = 0; k < T::DEPTH * PANEL_COLS; k += 16)
#pragma unroll
                for (int strip = 0; strip < T::STRIPS; strip++) {
                    int row = k / PANEL_COLS * panel_rows + strip * GROUP_ROWS;
                    wgmma<WEIGHTS == BY_COLUMNS>(sums[strip],
                                                 a + (row * PANEL_ROW_BYTES + k % PANEL_COLS * 2) / 16,
                                                 describe_b(k), step > 0 || k > 0);
                }
            products_commit();
            products_wait<1>();
            if (step > 0)
                release(ring.previous());
        }
    }

    __device__ void finish_products(Strips &sums) const {
        products_wait();
        release(ring.previous());
#pragma unroll
        for (Sums<T::COLS> &strip : sums)
            hold(strip);
    }

    __device__ void multiply(const TileEpilogue &tile_epilogue, int group) {
        constexpr bool TAKES_TURNS = T::TEAM == ALTERNATE;
        int first_row = TAKES_TURNS ? 0 : group * T::STRIPS * GROUP_ROWS;
        for (int tile = first_tile(), turn = 0; tile < tile_count(); tile += tile_stride(), turn++) {
            if (TAKES_TURNS && turn % 2 != group) {
                ring.skip(plan.leaf_steps[0]);
                continue;
            }
            Corner corner = corner_of(tile);
            if (TAKES_TURNS && turn > 0)
                asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
            auto inputs = tile_epilogue.template prepare<T::COLS>(corner.row + first_row, corner.col);
            Strips sums;
            start_products(sums, plan.leaf_steps[0], first_row, a_rows(corner));
            if (TAKES_TURNS && tile + tile_stride() < tile_count())
                asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");
            finish_products(sums);
#pragma unroll
            for (int strip = 0; strip < T::STRIPS; strip++)
                tile_epilogue.finish(sums[strip], corner.row + first_row + strip * GROUP_ROWS, corner.col,
                                     inputs, strip + 1 < T::STRIPS);
        }
    }

    // The top of the tree's stack stays in registers. The rest lies in local memory.
    __device__ void multiply_leaves(const TileEpilogue &tile_epilogue, int group) {
        static_assert(T::TEAM != ALTERNATE && T::DEPTH == 1, "a leaf is any number of panels");
        int first_row = group * T::STRIPS * GROUP_ROWS;
        for (int tile = first_tile(); tile < tile_count(); tile += tile_stride()) {
            Corner corner = corner_of(tile);
            Operand<T::COLS> top[T::STRIPS], below[TREE_DEPTH - 1][T::STRIPS];
#pragma unroll 1
            for (int leaf = 0, depth = -1; leaf < plan.part_leaves; leaf++) {
                int pops = tree_pops(plan.part_leaves, leaf);
                if (pops == 0 && depth >= 0)
                    memcpy(below[depth], top, sizeof top);
#pragma unroll
                for (int i = 0; i < T::STRIPS * T::COLS / 4; i++) { // -0, which adds no rounding
                    uint32_t &pair = top[i / (T::COLS / 4)].at[i % (T::COLS / 4) / 4][i % 4];
                    pair = pops == 0 ? 0x80008000 : pair;
                }
                Strips sums;
                start_products(sums, plan.leaf_steps[corner.part * plan.part_leaves + leaf], first_row, 0);
                finish_products(sums);
#pragma unroll
                for (int strip = 0; strip < T::STRIPS; strip++) {
                    add_to(top[strip], rounded(sums[strip]));
#pragma unroll 1
                    for (int i = 1; i < pops; i++)
                        add_to(top[strip], Operand<T::COLS>(below[depth - i][strip]));
                }
                depth += 1 - pops;
            }
#pragma unroll
            for (int strip = 0; strip < T::STRIPS; strip++)
                tile_epilogue.finish(top[strip], corner.row + first_row + strip * GROUP_ROWS, corner.col,
                                     corner.part);
        }
    }

    __device__ void run(const TileEpilogue &tile_epilogue) {
        constexpr int COPYING_REGISTERS = 40;
        int group = own_group(), thread = threadIdx.x % GROUP_THREADS;
        if (group == T::GROUPS)
            prefetch_map(&plan.b);
        ring.create(1, 4 * T::SHARERS * T::BLOCKS);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        if (T::BLOCKS == 2)
            cluster_sync();
        else
            __syncthreads();
        if (group == T::GROUPS) {
            if (T::TAKES_ALL_REGISTERS)
                give_registers<COPYING_REGISTERS>();
            if (thread == 0)
                fetch();
            __syncwarp();
        } else {
            if (T::TAKES_ALL_REGISTERS)
                take_registers<COPYING_REGISTERS>();
            await_earlier_kernels();
            if constexpr (TileEpilogue::HAS_LEAVES)
                multiply_leaves(tile_epilogue, group);
            else
                multiply(tile_epilogue, group);
        }
        if (T::BLOCKS == 2)
            cluster_sync(); // the other block may still arrive at this one's barriers
    }
};

#endif

template <typename T, typename TileEpilogue>
static __global__ void __launch_bounds__(T::THREADS, 1)
    gemm_kernel(const __grid_constant__ GemmPlan plan, const __grid_constant__ TileEpilogue tile_epilogue) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(PANEL_ALIGNMENT) char shared[];
    GemmBlock<T, TileEpilogue>(plan, shared).run(tile_epilogue);
#else
    __trap();
#endif
}

inline void plan_leaves(GemmPlan &plan, const Matmul &gemm, int step) {
    Leaves leaves = gemm.leaves ? *gemm.leaves : Leaves{1, {{{0, gemm.k}}}};
    plan.parts = gemm.leaves ? gemm.parts : 1;
    plan.part_leaves = leaves.count / plan.parts;
    for (int leaf = 0, used = 0; leaf < leaves.count; leaf++) {
        for (Span span : leaves.spans[leaf]) {
            if (span.count > 0)
                plan.spans[used++] = {span.first / step, CEIL_DIV(span.count, step)};
            plan.leaf_steps[leaf] += CEIL_DIV(span.count, step);
        }
        plan.first_spans[leaf / plan.part_leaves + 1] = used;
    }
}

template <typename T, typename TileEpilogue>
void launch_gemm(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) {
    constexpr int B_BOXES = TileEpilogue::WEIGHTS == GATE_AND_UP ? 2 : T::BLOCKS;
    constexpr int STAGE_BYTES = T::A_BYTES + T::B_BYTES + sizeof(RingBarriers);
    const Cuda *cuda = cuda_of(device);
    GemmPlan plan = {};
    plan_leaves(plan, gemm, T::DEPTH * PANEL_COLS);
    plan.up = gemm.n / 2;
    plan.rows = ROUND_UP(gemm.m, 8);
    plan.a = map_panels(gemm.a, gemm.m, gemm.k, gemm.a_stride, T::ROWS, T::DEPTH);
    plan.short_a = map_panels(gemm.a, gemm.m, gemm.k, gemm.a_stride, (plan.rows - 1) % T::ROWS + 1, T::DEPTH);
    plan.b =
        TileEpilogue::WEIGHTS == BY_COLUMNS
            ? map_panels(gemm.b, gemm.k, gemm.n, gemm.b_stride, PANEL_COLS / B_BOXES, T::COLS / PANEL_COLS)
            : map_panels(gemm.b, gemm.n, gemm.k, gemm.b_stride, T::COLS / B_BOXES, T::DEPTH);
    plan.row_tiles = CEIL_DIV(gemm.m, T::ROWS * T::BLOCKS);
    plan.col_tiles = CEIL_DIV(gemm.n, T::COLS);
    plan.stages = cuda->block_shared_bytes / STAGE_BYTES;
    plan.b_is_settled = gemm.b_is_settled;
    int clusters = SMALLER(plan.row_tiles * plan.col_tiles * plan.parts, cuda->multiprocessors / T::BLOCKS);
    Grid grid = {unsigned(clusters * T::BLOCKS), T::THREADS, size_t(plan.stages * STAGE_BYTES), T::BLOCKS};
    launch(device, gemm_kernel<T, TileEpilogue>, grid, plan, tile_epilogue);
}
