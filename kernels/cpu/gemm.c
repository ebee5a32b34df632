#include "kernels/cpu/gemm.h"

// `rows` and `vectors` are constants in each copy, so that the sums stay in registers. Only the
// first `lanes` of each vector exist.
INLINE void multiply_tile(const Gemm *gemm, int64_t row, int64_t col, int rows, int vectors, int64_t lanes) {
    const int64_t x_stride = gemm->x_stride, x_step = gemm->x_step, y_stride = gemm->y_stride;
    const int64_t out_stride = gemm->out_stride, depth = gemm->depth;
    const float *x = gemm->x + row * x_stride, *y = gemm->y + col;
    float *out = gemm->out + row * out_stride + col;
    const float *upcoming = gemm->upcoming;
    Vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int64_t r = 0; r < rows; r++) {
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            sums[r][v] = gemm->resume ? vec_load_up_to(out + r * out_stride + v * LANES, lanes) : vec_all(0);
        }
    }
    for (int64_t i = 0; i < depth; i++) {
        if (upcoming)
            __builtin_prefetch(upcoming + i * TILE_ROWS);
        Vec right[TILE_VECTORS];
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            right[v] = vec_load_up_to(y + i * y_stride + v * LANES, lanes);
        }
        UNROLL for (int64_t r = 0; r < rows; r++) {
            Vec left = vec_all(x[r * x_stride + i * x_step]);
            UNROLL for (int64_t v = 0; v < vectors; v++) {
                sums[r][v] = vec_fma(left, right[v], sums[r][v]);
            }
        }
    }
    UNROLL for (int64_t r = 0; r < rows; r++) {
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            vec_store_up_to(out + r * out_stride + v * LANES, sums[r][v], lanes);
        }
    }
}

INLINE void multiply_strip(const Gemm *gemm, int64_t row, int rows) {
    int64_t col = 0, cols = gemm->cols;
    for (; col + TILE_COLS <= cols; col += TILE_COLS)
        multiply_tile(gemm, row, col, rows, TILE_VECTORS, LANES);
    int64_t vectors = (cols - col) / LANES, lanes = cols % LANES;
    if (TILE_VECTORS > 3 && vectors == 3)
        multiply_tile(gemm, row, col, rows, 3, LANES);
    else if (TILE_VECTORS > 2 && vectors == 2)
        multiply_tile(gemm, row, col, rows, 2, LANES);
    else if (vectors == 1)
        multiply_tile(gemm, row, col, rows, 1, LANES);
    if (lanes)
        multiply_tile(gemm, row, cols - lanes, rows, 1, lanes);
}

#define DEFINE_STRIP(rows)                                                                                   \
    static void strip_of_##rows(const Gemm *gemm, int64_t row) {                                             \
        multiply_strip(gemm, row, rows);                                                                     \
    }
DEFINE_STRIP(1)
DEFINE_STRIP(2)
DEFINE_STRIP(3)
DEFINE_STRIP(4)
DEFINE_STRIP(5)
DEFINE_STRIP(6)

void KERNEL(multiply)(const Gemm *gemm) {
    static void (*const strips[TILE_ROWS])(const Gemm *, int64_t) = {strip_of_1, strip_of_2, strip_of_3,
                                                                     strip_of_4, strip_of_5, strip_of_6};
    for (int64_t row = 0; row < gemm->rows;) {
        // The last two strips share their rows evenly, as a thin one waits on its own FMAs.
        int64_t left = gemm->rows - row;
        int64_t rows = left <= TILE_ROWS ? left : SMALLER((left + 1) / 2, TILE_ROWS);
        strips[rows - 1](gemm, row);
        row += rows;
    }
}

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

INLINE void transpose_4x4(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    Quad a = *(const Quad *)from, b = *(const Quad *)(from + from_stride);
    Quad c = *(const Quad *)(from + 2 * from_stride), d = *(const Quad *)(from + 3 * from_stride);
    Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(Quad *)to = (Quad){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(Quad *)(to + to_stride) = (Quad){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(Quad *)(to + 2 * to_stride) = (Quad){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(Quad *)(to + 3 * to_stride) = (Quad){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

void KERNEL(transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride, int64_t rows,
                       int64_t cols) {
    int64_t whole_rows = rows / 4 * 4, whole_cols = cols / 4 * 4;
    if (rows % LANES)
        for (int64_t c = 0; c < cols; c++)
            vec_store(to + c * to_stride + rows / LANES * LANES, vec_all(0));
    for (int64_t r = 0; r < whole_rows; r += 4)
        for (int64_t c = 0; c < whole_cols; c += 4)
            transpose_4x4(to + c * to_stride + r, to_stride, from + r * from_stride + c, from_stride);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = r < whole_rows ? whole_cols : 0; c < cols; c++)
            to[c * to_stride + r] = from[r * from_stride + c];
}
