// Flash attention over pages.
//
// Tiles and segments lie at absolute key positions, and a tile or segment that a row cannot see
// leaves its sums exactly as they were. So a row goes through the same MMA steps and roundings in
// prefill, where one block folds its segments as it goes, and in decode, where segments run side by
// side and a second kernel folds them.
#include "kernels/cuda/attention_tiles.cuh"

constexpr float NO_SCORE = -1e30F; // finite, so that the difference of two is not NaN

// The online softmax of a warp's rows over one segment.
template <int D> struct Segment {
    Sums<D> out = {};
    float top[2] = {NO_SCORE, NO_SCORE};
    float sum[2] = {}; // of the thread's own columns

    __device__ void attend(const Operand<D> &q, const Queries &queries, const Tile<D> &tile, int first_key,
                           float scale) {
        if (first_key > queries.warp_last)
            return;
        Sums<TILE> scores = dot_rows<TILE>(q, tile.rows[0]);
        if (first_key + TILE - 1 > queries.warp_first)
            each_element(scores, [&](float &score, int half, int col) {
                score = first_key + first_column() + col > queries.position[half] ? -INFINITY : score;
            });
        float largest[2] = {-INFINITY, -INFINITY}, fade[2];
        each_element(scores,
                     [&](float &score, int half, int) { largest[half] = fmaxf(largest[half], score); });
        for (int half = 0; half < 2; half++) {
            float new_top = fmaxf(top[half], lanes_reduce<4>(largest[half], Max()) * scale);
            fade[half] = fast_exp2(top[half] - new_top);
            top[half] = new_top;
            sum[half] *= fade[half];
        }
        each_element(scores, [&](float &score, int half, int) {
            score = fast_exp2(fmaf(score, scale, -top[half]));
            sum[half] += score;
        });
        each_element(out, [&](float &value, int half, int) { value *= fade[half]; });
        add_weighted_rows(out, scores, tile.rows[0] + D);
    }
};

// The fold of a row's segments. Both ways of computing a row go through this.
struct Fold {
    float top = NO_SCORE, sum = 0;
    float old_weight, new_weight;

    __device__ void begin(float segment_top, float segment_sum) {
        float new_top = fmaxf(top, segment_top);
        old_weight = fast_exp2(top - new_top);
        new_weight = fast_exp2(segment_top - new_top);
        top = new_top;
        sum = join(sum, segment_sum);
    }
    __device__ float join(float so_far, float of_segment) const {
        return fmaf(of_segment, new_weight, so_far * old_weight);
    }
    __device__ float normaliser() const {
        return 1 / sum;
    }
    __device__ float log_sum() const {
        return top + log2f(sum);
    }
};

template <int D>
static __device__ Operand<D> load_queries(const Attention &attention, const Queries &queries) {
    const bf16 *q = (const bf16 *)attention.q;
    return load_operand<D>(q + queries.index[0] * D, q + queries.index[1] * D);
}

template <int D>
static __global__ void __launch_bounds__(THREADS, 2)
    prefill_kernel(Attention attention, Batch batch, float scale) {
    extern __shared__ __align__(16) char shared[];
    Tile<D> *tiles = (Tile<D> *)shared;
    await_earlier_kernels();
    WorkList list = ((const AttentionPlan *)batch.plan)->query_tiles;
    int index = blockIdx.x / attention.shape.kv_heads, kv_head = blockIdx.x % attention.shape.kv_heads;
    if (index >= list.count)
        return;
    WorkItem item = list.items[index];
    Queries queries(item.sequence, item.first, attention.shape, kv_head);
    KeyFetcher<D> keys = {item.sequence, batch.pages, cache_of<D>(attention.kv, kv_head), queries.key_end};
    keys.look_up(0);
    Operand<D> q = load_queries<D>(attention, queries);

    Segment<D> segment;
    Fold fold[2];
    Sums<D> out = {};
    int end = CEIL_DIV(queries.key_end, TILE);
    auto use = [&](int tile, int buffer) {
        segment.attend(q, queries, tiles[buffer], tile * TILE, scale);
        if ((tile + 1) % (SEGMENT / TILE) != 0 && tile + 1 < end)
            return;
        for (int half = 0; half < 2; half++)
            fold[half].begin(segment.top[half], lanes_reduce<4>(segment.sum[half], Sum()));
#pragma unroll
        for (int i = 0; i < D / 2; i++)
            out.at[i / 4][i % 4] = fold[i % 4 / 2].join(out.at[i / 4][i % 4], segment.out.at[i / 4][i % 4]);
        segment = {};
    };
    stream_tiles(
        0, end, [&](int tile, int buffer) { keys.fetch(tile, tiles[buffer]); }, use);

#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (!queries.is_real[half])
            continue;
        store_row((bf16 *)attention.out + queries.index[half] * D, out, half, fold[half].normaliser());
        if (first_column() == 0)
            attention.log_sum[queries.index[half]] = fold[half].log_sum();
    }
}

struct Partials {
    float *out;    // [rows, heads, segments, D]
    float2 *norms; // [rows, heads, segments]: the top and the sum
    int segments;
};

template <int D>
static __global__ void __launch_bounds__(THREADS, 3)
    segments_kernel(Partials partials, Attention attention, Batch batch, float scale) {
    extern __shared__ __align__(16) char shared[];
    Tile<D> *tiles = (Tile<D> *)shared;
    await_earlier_kernels();
    WorkList list = ((const AttentionPlan *)batch.plan)->segments;
    int kv_heads = attention.shape.kv_heads;
    // One warp is enough for most groups. Blocks choose different ones, and so different tensor cores.
    int first_warp =
        attention.shape.heads / kv_heads <= WARP_ROWS ? random_mix(blockIdx.x) % (TILE / WARP_ROWS) : 0;
    for (int task = blockIdx.x; task < list.count * kv_heads; task += gridDim.x) {
        WorkItem item = list.items[task / kv_heads];
        Queries queries(item.sequence, -first_warp * WARP_ROWS, attention.shape, task % kv_heads);
        int first = item.first * (SEGMENT / TILE), key_end = min(queries.key_end, (item.first + 1) * SEGMENT);
        KeyFetcher<D> keys = {item.sequence, batch.pages, cache_of<D>(attention.kv, task % kv_heads),
                              key_end};
        keys.look_up(first);
        Operand<D> q = load_queries<D>(attention, queries);

        Segment<D> segment;
        stream_tiles(
            first, CEIL_DIV(key_end, TILE), [&](int tile, int buffer) { keys.fetch(tile, tiles[buffer]); },
            [&](int tile, int buffer) { segment.attend(q, queries, tiles[buffer], tile * TILE, scale); });

#pragma unroll
        for (int half = 0; half < 2; half++) {
            float sum = lanes_reduce<4>(segment.sum[half], Sum());
            int64_t at = queries.index[half] * partials.segments + item.first;
            if (queries.is_real[half])
                store_row(partials.out + at * D, segment.out, half, 1);
            if (queries.is_real[half] && first_column() == 0)
                partials.norms[at] = {segment.top[half], sum};
        }
    }
}

// A thread for every four elements of the output.
template <int D> static __global__ void fold_kernel(Partials partials, Attention attention, Batch batch) {
    await_earlier_kernels();
    int index = int(thread_index() / (D / 4)), row = index / attention.shape.heads,
        col = thread_index() % (D / 4) * 4;
    if (row >= batch.rows)
        return;
    Fold fold;
    Floats<4> out = {};
    int64_t first = int64_t(index) * partials.segments, end = first + batch.positions[row] / SEGMENT + 1;
#pragma unroll 4
    for (int64_t at = first; at < end; at++) {
        float2 norm = partials.norms[at];
        Floats<4> part = load<4>(partials.out + at * D + col);
        fold.begin(norm.x, norm.y);
        for (int i = 0; i < 4; i++)
            out.at[i] = fold.join(out.at[i], part.at[i]);
    }
    for (float &value : out.at)
        value *= fold.normaliser();
    store((bf16 *)attention.out + int64_t(index) * D + col, out);
    if (col == 0)
        attention.log_sum[index] = fold.log_sum();
}

template <int D> static void attend(Device *device, const Attention &attention, const Batch &batch) {
    HeadShape shape = attention.shape;
    Grid grid = {query_tile_bound(&batch, shape) * shape.kv_heads, THREADS, 2 * sizeof(Tile<D>)};
    if (!attention_splits(&batch, shape))
        return launch(device, prefill_kernel<D>, grid, attention, batch, score_scale(shape));

    Cuda *cuda = cuda_of(device);
    int segments = segment_limit(batch.length_limit);
    int64_t outputs = int64_t(batch.rows) * shape.heads;
    Partials partials = {cuda->workspace, (float2 *)(cuda->workspace + outputs * segments * D), segments};
    grid.blocks =
        unsigned(SMALLER(int64_t(batch.rows) * segments * shape.kv_heads, 12 * cuda->multiprocessors));
    launch(device, segments_kernel<D>, grid, partials, attention, batch, score_scale(shape));
    launch(device, fold_kernel<D>, grid_for(outputs * D / 4, THREADS), partials, attention, batch);
}

void cuda_attention(Device *device, const Attention *attention, const Batch *batch) {
    with_head_dim(attention->shape.head_dim, [&](auto D) { attend<D.value>(device, *attention, *batch); });
}
