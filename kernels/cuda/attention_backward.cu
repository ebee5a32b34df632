// The gradients of attention, in two kernels: one owns queries and the other keys, so that each sum
// has one owner and a fixed order, and needs no atomics.
#include "kernels/cuda/attention_tiles.cuh"

constexpr int STEP = 32; // of a tile's rows at a time, for the registers' sake

// For each of the thread's two rows: Σ a × b.
template <int D> static __device__ float2 row_products(const Operand<D> &a, const Operand<D> &b) {
    float sum[2] = {};
#pragma unroll
    for (int k = 0; k < D / 16; k++) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            uint32_t left = a.at[k][i], right = b.at[k][i];
            sum[i % 2] = fmaf(__uint_as_float(left << 16), __uint_as_float(right << 16), sum[i % 2]);
            sum[i % 2] =
                fmaf(__uint_as_float(left & 0xffff0000), __uint_as_float(right & 0xffff0000), sum[i % 2]);
        }
    }
    return {lanes_reduce<4>(sum[0], Sum()), lanes_reduce<4>(sum[1], Sum())};
}

// It also leaves each query's Σ d_out × out in `scratch`, for the other kernel.
template <int D>
static __global__ void __launch_bounds__(THREADS, 2)
    queries_kernel(AttentionGradients gradients, Attention attention, Batch batch, float scale) {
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
    auto rows_of = [&](const void *tensor) {
        return load_operand<D>((const bf16 *)tensor + queries.index[0] * D,
                               (const bf16 *)tensor + queries.index[1] * D);
    };
    Operand<D> q = rows_of(attention.q), d_out = rows_of(gradients.d_out);
    float2 products = row_products(d_out, rows_of(attention.out));
    float along[2] = {products.x, products.y};
    float log_sum[2] = {attention.log_sum[queries.index[0]], attention.log_sum[queries.index[1]]};

    Sums<D> d_q = {};
    auto use = [&](int tile, int buffer) {
        for (int row = 0; row < TILE && tile * TILE + row <= queries.warp_last; row += STEP) {
            const bf16 *corner = tiles[buffer].rows[row];
            Sums<STEP> scores = dot_rows<STEP>(q, corner), d_weights = dot_rows<STEP>(d_out, corner + D);
            each_element(scores, [&](float &score, int half, int col) {
                bool is_seen = tile * TILE + row + first_column() + col <= queries.position[half];
                float weight = is_seen ? fast_exp2(fmaf(score, scale, -log_sum[half])) : 0;
                score = weight * (d_weights.at[col / 8][2 * half + col % 2] - along[half]);
            });
            add_weighted_rows(d_q, scores, corner);
        }
    };
    stream_tiles(
        0, CEIL_DIV(queries.key_end, TILE), [&](int tile, int buffer) { keys.fetch(tile, tiles[buffer]); },
        use);

#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (!queries.is_real[half])
            continue;
        store_row(gradients.d_q + queries.index[half] * D, d_q, half, scale / LOG2_E);
        if (first_column() == 0)
            gradients.scratch[queries.index[half]] = along[half];
    }
}

// Consecutive rows of one query head. Those past the end are zeros, and so add nothing.
template <int D> struct QueryTile {
    Tile<D> vectors; // q, then d_out
    float log_sum[TILE], along[TILE];

    __device__ void fetch(const AttentionGradients &gradients, const Attention &attention, int head,
                          int first, int end) {
        constexpr int CHUNKS = Tile<D>::CHUNKS;
        auto index_of = [&](int row) {
            return int64_t(min(first + row, end - 1)) * attention.shape.heads + head;
        };
        int col = threadIdx.x % CHUNKS * 8;
        const bf16 *source = (const bf16 *)(col < D ? attention.q : gradients.d_out) + col % D;
#pragma unroll
        for (int step = 0; step < TILE * CHUNKS / THREADS; step++) {
            int row = threadIdx.x / CHUNKS + step * (THREADS / CHUNKS);
            copy_chunk(&vectors.rows[row][col], source + index_of(row) * D, first + row < end);
        }
        int row = threadIdx.x % TILE;
        bool is_log_sum = threadIdx.x < TILE;
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(
                         shared_address((is_log_sum ? log_sum : along) + row)),
                     "l"((is_log_sum ? attention.log_sum : gradients.scratch) + index_of(row)),
                     "r"(first + row < end ? 4 : 0)
                     : "memory");
    }
};

// The rows that see a key are consecutive: the rest of its sequence, and then the followers.
template <int D>
static __global__ void __launch_bounds__(THREADS, 2)
    keys_kernel(AttentionGradients gradients, Attention attention, Batch batch, float scale) {
    extern __shared__ __align__(16) char shared[];
    QueryTile<D> *tiles = (QueryTile<D> *)shared;
    await_earlier_kernels();
    WorkList list = ((const AttentionPlan *)batch.plan)->key_tiles;
    HeadShape shape = attention.shape;
    int index = blockIdx.x / shape.heads, head = blockIdx.x % shape.heads;
    if (index >= list.count)
        return;
    WorkItem item = list.items[index];
    int first = item.sequence.first_row + item.first, key_end = item.sequence.first_row + item.sequence.rows;
    int query_end = key_end + item.sequence.follower_rows;
    const bf16 *cache = cache_of<D>(attention.kv, head / (shape.heads / shape.kv_heads));
    const bf16 *upper = cache + int64_t(min(first + own_row(0), key_end - 1)) * 2 * D;
    const bf16 *lower = cache + int64_t(min(first + own_row(1), key_end - 1)) * 2 * D;
    Operand<D> k = load_operand<D>(upper, lower), v = load_operand<D>(upper + D, lower + D);

    constexpr int ROWS = D > 64 ? STEP / 2 : STEP; // this kernel holds two sets of sums
    Sums<D> d_k = {}, d_v = {};
    auto use = [&](int tile, int buffer) {
        const QueryTile<D> &queries = tiles[buffer];
#pragma unroll 1
        for (int row = 0; row < TILE; row += ROWS) {
            const bf16 *corner = queries.vectors.rows[row];
            Sums<ROWS> weights = dot_rows<ROWS>(k, corner), d_scores = dot_rows<ROWS>(v, corner + D);
            each_element(weights, [&](float &weight, int half, int col) {
                int query = row + first_column() + col;
                bool is_seen = tile * TILE + query >= own_row(half);
                weight = is_seen ? fast_exp2(fmaf(weight, scale, -queries.log_sum[query])) : 0;
                float &d_score = d_scores.at[col / 8][2 * half + col % 2];
                d_score = weight * (d_score - queries.along[query]);
            });
            add_weighted_rows(d_v, weights, corner + D);
            add_weighted_rows(d_k, d_scores, corner);
        }
    };
    auto fetch = [&](int tile, int buffer) {
        tiles[buffer].fetch(gradients, attention, head, first + tile * TILE, query_end);
    };
    stream_tiles(0, CEIL_DIV(query_end - first, TILE), fetch, use);

#pragma unroll
    for (int half = 0; half < 2; half++) {
        int64_t row = first + own_row(half);
        if (row >= key_end)
            continue;
        float *d_kv = gradients.d_kv + (row * shape.heads + head) * 2 * D;
        store_row(d_kv, d_k, half, scale / LOG2_E);
        store_row(d_kv + D, d_v, half, 1);
    }
}

void cuda_attention_backward(Device *device, const AttentionGradients *gradients, const Attention *attention,
                             const Batch *batch) {
    HeadShape shape = attention->shape;
    unsigned query_blocks = query_tile_bound(batch, shape) * shape.kv_heads;
    unsigned key_blocks = (batch->rows / TILE + batch->sequence_count) * shape.heads;
    with_head_dim(shape.head_dim, [&](auto D) {
        launch(device, queries_kernel<D.value>, {query_blocks, THREADS, 2 * sizeof(Tile<D.value>)},
               *gradients, *attention, *batch, score_scale(shape));
        launch(device, keys_kernel<D.value>, {key_blocks, THREADS, 2 * sizeof(QueryTile<D.value>)},
               *gradients, *attention, *batch, score_scale(shape));
    });
}
