// GEMMs. Each output, or each of its leaves, is one FMA chain in the order of k, so the way in which the
// work is cut up, for caches or for threads, changes no bits.
#include "base/memory.h"
#include "kernels/cpu/gemm.h"

#include <string.h>

enum {
    // A thread makes one block of `out` at a time, from pieces of `b` that stay in its L2 cache.
    BLOCK_ROWS = 85 * TILE_ROWS,
    BLOCK_COLS = 192,
    BLOCK_DEPTH = 288,
    GROUP_ROWS = 8 * TILE_ROWS, // of a transposed `a`, packed together
    // Up to here, packing the weights of a forward GEMM would cost more than it saves.
    FEW_ROWS = 128,
    WEIGHT_ROWS = 8 * TILE_ROWS, // what a thread then takes at a time
};

typedef struct {
    int64_t first, count;
} Stretch;

typedef struct {
    float sums[TREE_DEPTH + 1][BLOCK_ROWS * BLOCK_COLS]; // the tree's stack
    float b[BLOCK_DEPTH * BLOCK_COLS];                   // [panels, depth, TILE_COLS]
    float a[BLOCK_DEPTH * GROUP_ROWS];                   // [strips, depth, TILE_ROWS]
} BlockScratch;

static Stretch span_at(int64_t first, int64_t most, int64_t total) {
    return (Stretch){first, SMALLER(most, total - first)};
}

static int64_t work_of(const Matmul *gemm) {
    return (int64_t)LARGER(gemm->m, LANES) * gemm->n * gemm->k / PRODUCTS_PER_WORK;
}

// Packing reads short pieces of distant rows, which the processor does not foresee.
enum { ROWS_AHEAD = 12, LINE_FLOATS = 16 };

INLINE void prefetch(const float *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LINE_FLOATS)
        __builtin_prefetch(from + i);
}

// Panels from a matrix whose rows become their columns.
static void pack_transposed(float *panels, const float *from, int64_t stride, int64_t rows, int64_t depth) {
    for (int64_t row = 0; row < rows; row += TILE_COLS)
        KERNEL(transpose)
    (panels + row * depth, TILE_COLS, from + row * stride, stride, SMALLER(TILE_COLS, rows - row), depth);
}

static void pack_b(float *panels, const Matmul *gemm, Stretch cols, Stretch depth) {
    const float *b = gemm->b;
    int64_t stride = gemm->b_stride;
    if (gemm->form == MATMUL_FORWARD) {
        pack_transposed(panels, b + cols.first * stride + depth.first, stride, cols.count, depth.count);
        return;
    }
    for (int64_t i = 0; i < depth.count; i++) {
        const float *from = b + (depth.first + i) * stride + cols.first;
        if (i + ROWS_AHEAD < depth.count)
            prefetch(from + ROWS_AHEAD * stride, cols.count);
        for (int64_t col = 0; col < cols.count; col += LANES) {
            float *panel = panels + col / TILE_COLS * TILE_COLS * depth.count;
            vec_store(panel + i * TILE_COLS + col % TILE_COLS, vec_load_up_to(from + col, cols.count - col));
        }
    }
}

static void pack_transposed_a(float *strips, const Matmul *gemm, Stretch rows, Stretch depth) {
    for (int64_t i = 0; i < depth.count; i++) {
        const float *from = (const float *)gemm->a + (depth.first + i) * gemm->a_stride + rows.first;
        if (i + ROWS_AHEAD < depth.count)
            prefetch(from + ROWS_AHEAD * gemm->a_stride, rows.count);
        float *to = strips + i * TILE_ROWS;
        int64_t row = 0;
        for (; row + TILE_ROWS <= rows.count; row += TILE_ROWS)
            memcpy(to + row * depth.count, from + row, TILE_ROWS * sizeof(float));
        if (row < rows.count)
            memcpy(to + row * depth.count, from + row, (size_t)(rows.count - row) * sizeof(float));
    }
}

// Runs one strip of x, which stays in the L1 cache, against all panels.
static void multiply_panels(Gemm strip, const float *panels, int64_t panel_depth, int64_t cols) {
    strip.y_stride = TILE_COLS;
    float *out = strip.out;
    for (int64_t col = 0; col < cols; col += TILE_COLS) {
        strip.cols = SMALLER(TILE_COLS, ROUND_UP(cols - col, LANES));
        strip.y = panels + col * panel_depth;
        strip.out = out + col;
        KERNEL(multiply)(&strip);
        strip.upcoming = NULL;
    }
}

static void multiply_group(float *sums, BlockScratch *scratch, const Matmul *gemm, Stretch rows, Stretch cols,
                           Stretch depth, bool resume) {
    bool transposed = gemm->form == MATMUL_WEIGHT_GRADIENT;
    if (transposed)
        pack_transposed_a(scratch->a, gemm, rows, depth);
    for (int64_t row = 0; row < rows.count; row += TILE_ROWS) {
        Gemm strip = {
            .rows = SMALLER(TILE_ROWS, rows.count - row),
            .depth = depth.count,
            .x = transposed ? scratch->a + row * depth.count
                            : (const float *)gemm->a + (rows.first + row) * gemm->a_stride + depth.first,
            .x_stride = transposed ? 1 : gemm->a_stride,
            .x_step = transposed ? TILE_ROWS : 1,
            .out = sums + row * BLOCK_COLS,
            .out_stride = BLOCK_COLS,
            .resume = resume,
        };
        multiply_panels(strip, scratch->b, depth.count, cols.count);
    }
}

// Writes finished sums [rows, BLOCK_COLS] to `out`.
static void finish(const Matmul *gemm, const float *sums, Stretch rows, Stretch cols) {
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t at = (rows.first + row) * gemm->out_stride + cols.first;
        for (int64_t col = 0; col < cols.count; col += LANES) {
            Vec sum = vec_load(sums + row * BLOCK_COLS + col);
            if (gemm->addend)
                sum += vec_load_up_to(gemm->addend + at + col, cols.count - col);
            vec_store_up_to((float *)gemm->out + at + col, sum, cols.count - col);
        }
    }
}

// Adds the sums [rows, stride] at `top` to those a level below, and so on down.
static void pop_sums(float *top, int64_t level, int32_t pops, int64_t rows, int64_t cols, int64_t stride) {
    for (; pops > 0; pops--, top -= level)
        for (float *row = top; row < top + rows * stride; row += stride)
            for (int64_t col = 0; col < cols; col += LANES)
                vec_store(row - level + col, vec_load(row - level + col) + vec_load(row + col));
}

// A run of k that is packed at once, and what follows it.
typedef struct {
    Stretch depth;
    int32_t top, pops; // of the tree's stack
    bool resumes, is_last;
} Piece;

static void multiply_piece(BlockScratch *scratch, const Matmul *gemm, Stretch rows, Stretch cols,
                           Piece piece) {
    cpu_note_progress();
    pack_b(scratch->b, gemm, cols, piece.depth);
    for (int64_t row = 0; row < rows.count; row += GROUP_ROWS) {
        Stretch group = span_at(rows.first + row, GROUP_ROWS, rows.first + rows.count);
        float *sums = scratch->sums[piece.top] + row * BLOCK_COLS;
        multiply_group(sums, scratch, gemm, group, cols, piece.depth, piece.resumes);
        pop_sums(sums, LENGTH(*scratch->sums), piece.pops, group.count, cols.count, BLOCK_COLS);
        if (piece.is_last)
            finish(gemm, scratch->sums[0] + row * BLOCK_COLS, group, cols);
    }
}

// Of a leaf. One of no terms keeps its first span, which writes the zeros.
static int32_t spans_used(const Span *spans) {
    int32_t count = LEAF_SPANS;
    while (count > 1 && spans[count - 1].count == 0)
        count--;
    return count;
}

static void multiply_block(BlockScratch *scratch, const Matmul *gemm, Stretch rows, Stretch cols) {
    const Leaves *leaves = gemm->leaves;
    for (int32_t leaf = 0, top = 0; leaf < leaves->count; top += 1 - tree_pops(leaves->count, leaf++)) {
        for (int32_t i = 0, count = spans_used(leaves->spans[leaf]); i < count; i++) {
            Span span = leaves->spans[leaf][i];
            int64_t pieces = LARGER(1, CEIL_DIV(span.count, BLOCK_DEPTH)),
                    most = CEIL_DIV(span.count, pieces);
            for (int64_t at = 0; at < pieces; at++) {
                bool ends_leaf = i == count - 1 && at == pieces - 1;
                multiply_piece(scratch, gemm, rows, cols,
                               (Piece){span_at(span.first + at * most, most, span.first + span.count), top,
                                       ends_leaf ? tree_pops(leaves->count, leaf) : 0, i + at > 0,
                                       ends_leaf && leaf == leaves->count - 1});
            }
        }
    }
}

static void multiply_in_blocks(Device *device, const Matmul *gemm) {
    int64_t threads = cpu_threads(device, work_of(gemm)), across = CEIL_DIV(gemm->n, BLOCK_COLS);
    int64_t down = CEIL_DIV(gemm->m, BLOCK_ROWS);
    if (threads > 1) // enough blocks for the threads to end together
        down = LARGER(down, SMALLER(CEIL_DIV(4 * threads, across), CEIL_DIV(gemm->m, GROUP_ROWS)));
    int64_t block_rows = ROUND_UP(CEIL_DIV(gemm->m, down), TILE_ROWS);
    int64_t blocks = across * CEIL_DIV(gemm->m, block_rows);
    Scratch scratch = cpu_scratch(device, 0, sizeof(BlockScratch));
    PARALLEL_TASKS(device, work_of(gemm))
    for (int64_t block = 0; block < blocks; block++)
        multiply_block(scratch_slice(scratch), gemm,
                       span_at(block / across * block_rows, block_rows, gemm->m),
                       span_at(block % across * BLOCK_COLS, BLOCK_COLS, gemm->n));
}

typedef struct {
    float transposed[TREE_DEPTH + 1][WEIGHT_ROWS * FEW_ROWS]; // the tree's stack
    float sums[FEW_ROWS * BLOCK_COLS];
} StreamScratch;

// `strip` is of the whole of k, and its output the bottom of a stack.
static void multiply_strip(Gemm strip, int64_t level, const Matmul *gemm, const float *panels) {
    const Leaves *leaves = gemm->leaves;
    for (int32_t leaf = 0; leaf < leaves->count; leaf++) {
        for (int32_t i = 0, count = spans_used(leaves->spans[leaf]); i < count; i++) {
            int64_t first = leaves->spans[leaf][i].first;
            Gemm part = strip;
            part.depth = leaves->spans[leaf][i].count;
            part.x += first;
            part.upcoming = strip.upcoming ? strip.upcoming + TILE_ROWS * first : NULL;
            part.resume = i > 0;
            multiply_panels(part, panels + first * TILE_COLS, gemm->k, gemm->m);
        }
        int32_t pops = tree_pops(leaves->count, leaf);
        pop_sums(strip.out, level, pops, strip.rows, gemm->m, FEW_ROWS);
        strip.out += (1 - pops) * level;
    }
}

static void multiply_weight_rows(StreamScratch *scratch, const Matmul *gemm, const float *panels,
                                 Stretch cols) {
    for (int64_t col = 0; col < cols.count; col += TILE_ROWS) {
        Gemm strip = {
            .rows = SMALLER(TILE_ROWS, cols.count - col),
            .x = (const float *)gemm->b + (cols.first + col) * gemm->b_stride,
            .x_stride = gemm->b_stride,
            .x_step = 1,
            .out = scratch->transposed[0] + col * FEW_ROWS,
            .out_stride = FEW_ROWS,
        };
        if (cols.first + col + 2 * TILE_ROWS <= gemm->n)
            strip.upcoming = strip.x + TILE_ROWS * gemm->b_stride;
        multiply_strip(strip, LENGTH(*scratch->transposed), gemm, panels);
    }
    KERNEL(transpose)(scratch->sums, BLOCK_COLS, scratch->transposed[0], FEW_ROWS, cols.count, gemm->m);
    finish(gemm, scratch->sums, (Stretch){0, gemm->m}, cols);
}

// Decoding: computes outᵀ = b · aᵀ, so that only the small `a` is packed and the weights are read
// once, where they lie.
static void multiply_few_rows(Device *device, const Matmul *gemm) {
    size_t panel_floats = (size_t)ROUND_UP(gemm->m, TILE_COLS) * (size_t)gemm->k;
    Scratch scratch = cpu_scratch(device, panel_floats * sizeof(float), sizeof(StreamScratch));
    pack_transposed(scratch.shared, gemm->a, gemm->a_stride, gemm->m, gemm->k);
    PARALLEL_TASKS(device, work_of(gemm))
    for (int64_t col = 0; col < gemm->n; col += WEIGHT_ROWS)
        multiply_weight_rows(scratch_slice(scratch), gemm, scratch.shared,
                             span_at(col, WEIGHT_ROWS, gemm->n));
}

void KERNEL(matmul)(Device *device, const Matmul *gemm) {
    REQUIRE(gemm->wide || !gemm->addend);
    if (gemm->m == 0 || gemm->n == 0)
        return;
    int32_t parts = gemm->leaves ? gemm->parts : 1;
    Leaves subtree = {gemm->leaves ? gemm->leaves->count / parts : 1, {{{0, gemm->k}}}};
    Matmul part = *gemm;
    part.leaves = &subtree;
    for (int64_t i = 0; i < parts; i++) {
        if (gemm->leaves)
            memcpy(subtree.spans, gemm->leaves->spans[i * subtree.count],
                   (size_t)subtree.count * sizeof *subtree.spans);
        part.out = (float *)gemm->out + i * gemm->m * gemm->out_stride;
        if (gemm->form == MATMUL_FORWARD && gemm->m <= FEW_ROWS)
            multiply_few_rows(device, &part);
        else
            multiply_in_blocks(device, &part);
    }
}
