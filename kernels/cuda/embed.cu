// Operations that pick rows: the embedding, gather and scatter.
#include "kernels/cuda/common.cuh"

constexpr int THREADS = 128;

static __global__ void resolve_kernel(int32_t *tokens, const int32_t *drawn, int32_t rows) {
    await_earlier_kernels();
    int64_t row = thread_index();
    if (row < rows && tokens[row] < 0)
        tokens[row] = drawn[~tokens[row]];
}

void cuda_resolve_tokens(Device *device, int32_t *tokens, const int32_t *drawn, int32_t rows) {
    launch(device, resolve_kernel, grid_for(rows), tokens, drawn, rows);
}

static __global__ void embed_kernel(bf16 *x, const bf16 *table, Span held, const int32_t *tokens,
                                    int32_t width) {
    await_earlier_kernels();
    int64_t row = blockIdx.x, index = tokens[row] - held.first;
    bool is_held = index >= 0 && index < held.count;
    for (int col = 4 * threadIdx.x; col < width; col += 4 * THREADS)
        store(x + row * width + col,
              is_held ? load<4>(table + index * width + col) : Floats<4>{{-0.0F, -0.0F, -0.0F, -0.0F}});
}

void cuda_embed(Device *device, void *x, const void *table, Span held, const int32_t *tokens, int32_t rows,
                int32_t width) {
    launch(device, embed_kernel, {unsigned(rows), THREADS}, x, table, held, tokens, width);
}

// A thread for each token and column, so that a frequent token's long sum spreads over many blocks.
static __global__ void embed_backward_kernel(float *d_table, const bf16 *d_x, TokenRows index,
                                             int32_t width) {
    await_earlier_kernels();
    int col = blockIdx.y * THREADS + threadIdx.x;
    if (col >= width)
        return;
    float sum = 0;
#pragma unroll 4
    for (int i = index.starts[blockIdx.x], end = index.starts[blockIdx.x + 1]; i < end; i++)
        sum += float(d_x[int64_t(index.rows[i]) * width + col]);
    d_table[int64_t(index.tokens[blockIdx.x]) * width + col] += sum;
}

void cuda_embed_backward(Device *device, float *d_table, const void *d_x, TokenRows index, int32_t width) {
    launch(device, embed_backward_kernel, {dim3(index.count, CEIL_DIV(width, THREADS)), THREADS}, d_table,
           d_x, index, width);
}

template <typename Word>
static __global__ void move_rows_kernel(Word *out, const Word *in, const int32_t *index, int32_t width,
                                        bool gathers) {
    await_earlier_kernels();
    int64_t plain = blockIdx.x, picked = index[plain];
#pragma unroll 4
    for (int col = threadIdx.x; col < width; col += THREADS)
        out[(gathers ? plain : picked) * width + col] = in[(gathers ? picked : plain) * width + col];
}

static void move_rows(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                      size_t row_bytes, bool gathers) {
    REQUIRE(row_bytes % sizeof(float) == 0);
    Grid grid = {unsigned(rows), THREADS};
    if (row_bytes % sizeof(uint4) == 0)
        launch(device, move_rows_kernel<uint4>, grid, out, in, index, row_bytes / sizeof(uint4), gathers);
    else
        launch(device, move_rows_kernel<float>, grid, out, in, index, row_bytes / sizeof(float), gathers);
}

void cuda_gather(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                 size_t row_bytes) {
    move_rows(device, out, in, index, rows, row_bytes, true);
}

void cuda_scatter(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                  size_t row_bytes) {
    move_rows(device, out, in, index, rows, row_bytes, false);
}
