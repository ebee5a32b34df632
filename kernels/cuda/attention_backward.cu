// The gradients of attention, in two kernels: one owns queries and the other keys, so that each sum
// has one owner and a fixed order, and needs no atomics.
#include "kernels/cuda/attention_rows.cuh"

struct BackwardWork : AttentionWork {
    static constexpr int GROUPS = TASK_ROWS / TILE, BLOCKS = 1, DEPTH = MOST_STREAMED;
    AttentionGradients gradients;
};

// Σ a × b over a row, which four lanes share.
template <int D> static __device__ float row_product(const bf16 *a, const bf16 *b) {
    constexpr int RUN = SMALLER(D / 4, 8);
    float sum = 0;
#pragma unroll
    for (int step = 0; step < D; step += 4 * RUN) {
        int col = step + threadIdx.x % 4 * RUN;
        Floats<RUN> left = load<RUN>(a + col), right = load<RUN>(b + col);
        for (int i = 0; i < RUN; i++)
            sum = fmaf(left.at[i], right.at[i], sum);
    }
    return lanes_reduce<4>(sum, Sum());
}

// Scores, and the gradients of their weights.
template <int D, int N>
static __device__ void dot_tiles(Sums<N> &first, Sums<N> &second, const Tile<D> &left, const Tile<D> &right,
                                 int from = 0) {
    auto blas = [&] {
        dot_rows(first, left.part[0], right.part[0], from);
        dot_rows(second, left.part[1], right.part[1], from);
    };
    multiply<D>(blas, first, second);
}

// It also leaves each query's Σ d_out × out in `scratch`, for the other kernel.
template <int D> struct QueryGradients : BackwardWork {
    using Held = ForGroups<Tile<D>>; // q, then d_out
    using Streamed = Tile<D>;

    __device__ int task_count() const {
        return tasks_in(plan().query_tiles);
    }

    struct Task : QueryTask<D, GROUPS> {
        const QueryGradients &work;

        __device__ Task(const QueryGradients &of, int index) : QueryTask<D, GROUPS>(of, index), work(of) {
        }

        __device__ void fetch_held(Held &held, Barrier) const {
            for (int group = 0; group < GROUPS; group++) {
                this->pairs.fetch(held.of[group].part[0], work.attention.q, group);
                this->pairs.fetch(held.of[group].part[1], work.gradients.d_out, group);
            }
        }

        __device__ void compute(int group, Pipeline<QueryGradients> &pipeline) const {
            Sight sight(this->pairs, group);
            int64_t index[2];
            float along[2], log_sum[2], scale = work.scale;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                index[half] = this->pairs.index(group * TILE + own_row(half));
                log_sum[half] = work.attention.log_sum[index[half]];
                along[half] = row_product<D>((const bf16 *)work.gradients.d_out + index[half] * D,
                                             (const bf16 *)work.attention.out + index[half] * D);
            }
            Sums<D> d_q = {};
            const Tile<D> &held = pipeline.hold().of[group];
            pipeline.stream(0, this->end, [&](int tile, const Tile<D> &vectors) {
                if (!sight.reaches(this->keys, tile))
                    return;
                Sums<TILE> scores, d_weights;
                dot_tiles(scores, d_weights, held, vectors);
                sight.mask(scores, this->keys, tile);
                each_element(scores, [&](float &score, int half, int col) {
                    score = fast_exp2(fmaf(score, scale, -log_sum[half])) *
                            (element(d_weights, half, col) - along[half]);
                });
                Operand<TILE> d_scores = rounded(scores);
                multiply<D>([&] { add_weighted_rows(d_q, d_scores, vectors.part[0]); }, d_q);
            });
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (!this->pairs.exists(group * TILE + own_row(half)))
                    continue;
                store_row(work.gradients.d_q + index[half] * D, d_q, half, scale / LOG2_E);
                if (first_column() == 0)
                    work.gradients.scratch[index[half]] = along[half];
            }
        }
    };
};

// Consecutive rows of one query head. Those past the end are zeros, and so add nothing.
template <int D> struct QueryTile {
    Tile<D> vectors; // q, then d_out
    float log_sum[TILE], along[TILE];
};

// The rows that see a key are consecutive: the rest of its sequence, and then the followers. They pass by
// once for each of the query heads that share an entry of d_kv. Keys of earlier slices lie in rows below 0.
template <int D> struct KeyGradients : BackwardWork {
    using Held = ForGroups<Tile<D>>;
    using Streamed = QueryTile<D>;
    // Queries. Without wgmma the copying warps keep their registers, so a whole tile's sums would spill.
    static constexpr int AT_ONCE = IN_GROUPS<D> ? TILE : TILE / 2;
    Source q, d_out;
    int entries, summed_heads;

    __device__ int task_count() const {
        return plan().key_tiles.count * entries;
    }

    struct Task {
        const KeyGradients &work;
        int entry, first_row, key_end, query_end; // the three are rows of the batch
        int head, query_row;                      // of the next tile to fetch
        int first = 0, end, settled = 0;

        __device__ Task(const KeyGradients &of, int index)
            : work(of), entry(index % of.entries), head(entry * of.summed_heads) {
            WorkItem item = work.plan().key_tiles.items[index / work.entries];
            first_row = item.sequence.first_row + item.first;
            key_end = item.sequence.first_row + item.sequence.rows;
            query_end = max(key_end, 0) + item.sequence.follower_rows;
            query_row = max(first_row, 0);
            end = head_tiles() * work.summed_heads;
        }

        __device__ int head_tiles() const {
            return CEIL_DIV(query_end - max(first_row, 0), TILE);
        }

        __device__ void look_up(int) const {
        }

        __device__ void fetch_held(Held &held, Barrier done) const {
            HeadShape shape = work.attention.shape;
            int first_slot = int(entry / (work.entries / shape.kv_heads) * work.attention.kv.slots) +
                             work.batch.earlier_slots;
            for (int group = 0; group < GROUPS; group++) {
                int row = first_row + group * TILE + warp_row();
                held.of[group].fetch({work.cache, 0}, {work.cache, D}, first_slot + row, key_end - row, done);
            }
        }

        // Tiles come in order.
        __device__ void fetch(int, QueryTile<D> &into, Barrier done) {
            int row = query_row + warp_row();
            auto index_of = [&](int at) {
                return int64_t(min(at, query_end - 1)) * work.attention.shape.heads + head;
            };
            into.vectors.fetch({work.q, head * D}, {work.d_out, head * D}, row, query_end - row, done);
            int mine = threadIdx.x % WARP_ROWS;
            bool is_log_sum = threadIdx.x % 32 < WARP_ROWS;
            asm volatile(
                "cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(
                    shared_address((is_log_sum ? into.log_sum : into.along) + warp_row() + mine)),
                "l"((is_log_sum ? work.attention.log_sum : work.gradients.scratch) + index_of(row + mine)),
                "r"(row + mine < query_end ? 4 : 0)
                : "memory");
            query_row += TILE;
            if (query_row >= query_end) {
                query_row = max(first_row, 0);
                head++;
            }
        }

        __device__ void compute(int group, Pipeline<KeyGradients> &pipeline) const {
            Sums<D> d_k = {}, d_v = {};
            const Tile<D> &held = pipeline.hold().of[group];
            int diagonal = first_row < 0 ? -1 : group, tiles = head_tiles(), tile = 0;
            pipeline.stream(0, end, [&](int, const QueryTile<D> &queries) {
#pragma unroll 1
                for (int from = 0; tile >= diagonal && from < TILE; from += AT_ONCE)
                    add_queries(d_k, d_v, held, queries, from, tile == diagonal);
                tile = tile + 1 == tiles ? 0 : tile + 1;
            });
#pragma unroll
            for (int half = 0; half < 2; half++) {
                int64_t row = first_row + group * TILE + own_row(half);
                if (row >= key_end)
                    continue;
                float *d_kv =
                    work.gradients.d_kv + ((work.batch.earlier_slots + row) * work.entries + entry) * 2 * D;
                store_row(d_kv, d_k, half, work.scale / LOG2_E);
                store_row(d_kv + D, d_v, half, 1);
            }
        }

        __device__ void add_queries(Sums<D> &d_k, Sums<D> &d_v, const Tile<D> &keys,
                                    const QueryTile<D> &queries, int from, bool are_same_rows) const {
            Sums<AT_ONCE> weights, d_scores;
            dot_tiles(weights, d_scores, keys, queries.vectors, from);
            int own = from + first_column();
            if (are_same_rows)
                each_element(weights, [&](float &score, int half, int col) {
                    score = own + col < own_row(half) ? -INFINITY : score;
                });
            each_element(weights, [&](float &weight, int half, int col) {
                weight = fast_exp2(fmaf(weight, work.scale, -queries.log_sum[own + col]));
                float &d_score = element(d_scores, half, col);
                d_score = weight * (d_score - queries.along[own + col]);
            });
            Operand<AT_ONCE> for_values = rounded(weights), for_keys = rounded(d_scores);
            auto blas = [&] {
                add_weighted_rows(d_v, for_values, queries.vectors.part[1], from);
                add_weighted_rows(d_k, for_keys, queries.vectors.part[0], from);
            };
            multiply<D>(blas, d_v, d_k);
        }
    };
};

void cuda_attention_backward(Device *device, const AttentionGradients *gradients, const Attention *attention,
                             const Batch *batch) {
    HeadShape shape = attention->shape;
    BackwardWork work = {{device, *attention, *batch}, *gradients};
    auto of_heads = [&](const void *tensor) {
        return Source(device, tensor, batch->rows, shape.heads * shape.head_dim, shape.head_dim);
    };
    int entries = d_kv_entries(shape, batch);
    int64_t key_tasks =
        (int64_t(batch->earlier_slots + batch->rows) / TASK_ROWS + batch->sequence_count) * entries;
    if (batch->earlier_slots > 0) // for the keys that no row sees
        device->ops->fill(device, gradients->d_kv, 0,
                          sizeof(float) * batch->earlier_slots * entries * 2 * shape.head_dim);
    with_head_dim(shape.head_dim, [&](auto D) {
        launch_pipeline(device, QueryGradients<D.value>{work}, query_task_bound(*batch, shape));
        launch_pipeline(device,
                        KeyGradients<D.value>{work, of_heads(attention->q), of_heads(gradients->d_out),
                                              entries, shape.heads / entries},
                        key_tasks);
    });
}
