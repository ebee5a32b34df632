// Flash attention over pages.
//
// Tiles and segments are counted from the start of the prefix, and again from the start of a sequence's own
// keys, and one that a row cannot see leaves its sums exactly as they were. So a row goes through the same
// MMA steps and roundings in prefill, where one block folds its segments as it goes, and in decode, where
// segments run side by side and a second kernel folds them.
#include "kernels/cuda/attention_rows.cuh"

constexpr float NO_SCORE = -1e30F; // finite, so that the difference of two is not NaN

// The online softmax of a warp's rows over one segment.
template <int D> struct Segment {
    Sums<D> out = {};
    float top[2] = {NO_SCORE, NO_SCORE};
    float sum[2] = {}; // of the thread's own columns

    __device__ void attend(const Vectors<D> &q, const Sight &sight, const KeyTiles<D> &keys, int index,
                           const Tile<D> &tile, float scale) {
        Sums<TILE> scores;
        multiply<D>([&] { dot_rows(scores, q, tile.part[0]); }, scores);
        sight.mask(scores, keys, index);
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
        Operand<TILE> weights = rounded(scores);
        multiply<D>([&] { add_weighted_rows(out, weights, tile.part[1]); }, out);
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

template <int D> struct Prefill : AttentionWork {
    static constexpr int GROUPS = TASK_ROWS / TILE, BLOCKS = 1, DEPTH = MOST_STREAMED;
    using Held = ForGroups<Vectors<D>>;
    using Streamed = Tile<D>;

    __device__ int task_count() const {
        return tasks_in(plan().query_tiles);
    }

    struct Task : QueryTask<D, GROUPS> {
        const Prefill &work;

        __device__ Task(const Prefill &of, int index) : QueryTask<D, GROUPS>(of, index), work(of) {
        }

        __device__ void fetch_held(Held &held, Barrier) const {
            for (int group = 0; group < GROUPS; group++)
                this->pairs.fetch(held.of[group], work.attention.q, group);
        }

        __device__ void compute(int group, Pipeline<Prefill> &pipeline) const {
            const KeyTiles<D> &keys = this->keys;
            Sight sight(this->pairs, group);
            Segment<D> segment;
            Fold fold[2];
            Sums<D> out = {};
            int segments = 0;
            const Vectors<D> &q = pipeline.hold().of[group];
            pipeline.stream(0, this->end, [&](int tile, const Tile<D> &vectors) {
                if (sight.reaches(keys, tile))
                    segment.attend(q, sight, keys, tile, vectors, work.scale);
                if (tile + 1 < min(keys.first_of_segment(segments + 1), this->end))
                    return;
                for (int half = 0; half < 2; half++)
                    fold[half].begin(segment.top[half], lanes_reduce<4>(segment.sum[half], Sum()));
                each_element(out, [&](float &value, int half, int col) {
                    value = fold[half].join(value, element(segment.out, half, col));
                });
                segment = {};
                segments++;
            });
            finish(out, fold, group * TILE);
        }

        __device__ void finish(Sums<D> &out, const Fold (&fold)[2], int first_pair) const {
            float normaliser[2] = {fold[0].normaliser(), fold[1].normaliser()};
            int pair[2] = {first_pair + own_row(0), first_pair + own_row(1)};
            int64_t index[2] = {this->pairs.index(pair[0]), this->pairs.index(pair[1])};
            each_element(out, [&](float &value, int half, int) { value *= normaliser[half]; });
#pragma unroll
            for (int run = 0; run < Runs<D / 8>::COUNT; run++) {
                Runs<D / 8> at(run);
                Packet<bf16, 8> values = at.values(out, run);
                if (this->pairs.exists(first_pair + own_row(at.half)))
                    store_packet((bf16 *)work.attention.out + (at.half ? index[1] : index[0]) * D +
                                     8 * at.block,
                                 values);
            }
#pragma unroll
            for (int half = 0; half < 2; half++)
                if (first_column() == 0 && this->pairs.exists(pair[half]))
                    work.attention.log_sum[index[half]] = fold[half].log_sum();
        }
    };
};

struct Partials {
    float *out; // [rows, heads, segments, D]
    float2
        *norms; // [rows, heads, segments, 4]: the top and the sum, which fill a sector so that it is not read
    int segments;
};

// Deeper queues only make the last blocks finish later.
template <int D> struct Decode : AttentionWork {
    static constexpr int GROUPS = 1, BLOCKS = 2, DEPTH = 2;
    using Held = Vectors<D>;
    using Streamed = Tile<D>;
    Partials partials;

    __device__ int task_count() const {
        return tasks_in(plan().segments);
    }

    struct Task : QueryTask<D, GROUPS> {
        const Decode &work;
        int segment_index;

        __device__ Task(const Decode &of, int index)
            : Task(of, index, of.item_of(of.plan().segments, index)) {
        }
        __device__ Task(const Decode &of, int index, WorkItem item)
            : QueryTask<D, GROUPS>(of, index, {item.sequence}), work(of), segment_index(item.first) {
            this->first = this->keys.first_of_segment(segment_index);
            this->end = min(this->keys.first_of_segment(segment_index + 1), this->end);
            this->settled = this->first + item.settled_tiles;
        }

        __device__ void fetch_held(Held &held, Barrier) const {
            this->pairs.fetch(held, work.attention.q, 0);
        }

        __device__ void compute(int, Pipeline<Decode> &pipeline) const {
            Sight sight(this->pairs, 0);
            Segment<D> segment;
            const Vectors<D> &q = pipeline.hold();
            pipeline.stream(this->first, this->end, [&](int tile, const Tile<D> &vectors) {
                segment.attend(q, sight, this->keys, tile, vectors, work.scale);
            });
#pragma unroll
            for (int half = 0; half < 2; half++) {
                float sum = lanes_reduce<4>(segment.sum[half], Sum());
                if (!this->pairs.exists(own_row(half)))
                    continue;
                int64_t at = this->pairs.index(own_row(half)) * work.partials.segments + segment_index;
                store_row(work.partials.out + at * D, segment.out, half, 1);
                work.partials.norms[4 * at + threadIdx.x % 4] = {segment.top[half], sum};
            }
        }
    };
};

// A thread for every four elements of the output. It waits on memory once for several segments.
template <int D> static __global__ void fold_kernel(Partials partials, Attention attention, Batch batch) {
    constexpr int AT_ONCE = 4;
    int index = int(thread_index() / (D / 4)), row = index / attention.shape.heads,
        col = thread_index() % (D / 4) * 4;
    let_later_kernels_start();
    Sequence sequence = batch.sequences[min(row, batch.rows - 1)];
    await_earlier_kernels();
    if (row >= batch.rows)
        return;
    Fold fold;
    Floats<4> out = {};
    int64_t first = int64_t(index) * partials.segments;
    int count =
        segment_count(sequence.prefix_length) + segment_count(sequence.length - sequence.prefix_length);
    for (int done = 0; done < count; done += AT_ONCE) {
        float2 norms[AT_ONCE];
        Floats<4> parts[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            int64_t at = first + min(done + i, count - 1);
            norms[i] = partials.norms[4 * at];
            parts[i] = load<4>(partials.out + at * D + col);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            Fold next = fold;
            next.begin(norms[i].x, norms[i].y);
            for (int j = 0; j < 4; j++)
                out.at[j] = done + i < count ? next.join(out.at[j], parts[i].at[j]) : out.at[j];
            fold = done + i < count ? next : fold;
        }
    }
    for (float &value : out.at)
        value *= fold.normaliser();
    store((bf16 *)attention.out + int64_t(index) * D + col, out);
    if (col == 0)
        attention.log_sum[index] = fold.log_sum();
}

template <int D> static void attend(Device *device, const Attention &attention, const Batch &batch) {
    HeadShape shape = attention.shape;
    if (!attention_splits(&batch, shape))
        return launch_pipeline(device, Prefill<D>{{device, attention, batch}},
                               query_task_bound(batch, shape));

    float *workspace = cuda_of(device)->workspace;
    int segments = segment_limit(batch.length_limit);
    int64_t outputs = int64_t(batch.rows) * shape.heads;
    Partials partials = {workspace, (float2 *)(workspace + outputs * segments * D), segments};
    launch_pipeline(device, Decode<D>{{device, attention, batch}, partials},
                    int64_t(batch.rows) * segments * shape.kv_heads);
    launch(device, fold_kernel<D>, grid_for(outputs * D / 4), partials, attention, batch);
}

void cuda_attention(Device *device, const Attention *attention, const Batch *batch) {
    with_head_dim(attention->shape.head_dim, [&](auto D) { attend<D.value>(device, *attention, *batch); });
}
