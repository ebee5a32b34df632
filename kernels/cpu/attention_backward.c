// The gradient of attention. One thread takes one entry of d_kv for a sequence and its followers, so
// it alone adds to their keys, in the order of the heads and then of the rows.
#include "kernels/cpu/attention.h"

#include <string.h>

// Consecutive rows of one head, one in each lane.
typedef struct {
    int64_t count, dim, stride;      // stride: of q, d_out and d_q
    int64_t key_stride;              // of d_kv
    const float *q, *d_out;          // at the first row
    float *q_lanes, *d_out_lanes;    // [head_dim, QUERY_TILE]
    float *probabilities, *d_scores; // [RUN_KEYS, QUERY_TILE]
    float positions[QUERY_TILE], log_sums[QUERY_TILE];
    float baselines[QUERY_TILE]; // out · d_out, the mean gradient of the probabilities
} RowTile;

// `index` is row × heads + head, of the first row.
static void load_tile(RowTile *tile, const AttentionGradients *gradients, const Attention *attention,
                      int64_t index, int32_t position) {
    int64_t dim = tile->dim;
    const float *out = (const float *)attention->out + index * dim;
    tile->q = (const float *)attention->q + index * dim;
    tile->d_out = (const float *)gradients->d_out + index * dim;
    KERNEL(transpose)(tile->q_lanes, QUERY_TILE, tile->q, tile->stride, tile->count, dim);
    KERNEL(transpose)(tile->d_out_lanes, QUERY_TILE, tile->d_out, tile->stride, tile->count, dim);
    for (int64_t lane = 0; lane < tile->count; lane++) {
        tile->positions[lane] = (float)(position + lane);
        tile->log_sums[lane] = attention->log_sum[index + lane * attention->shape.heads];
        tile->baselines[lane] = dot(out + lane * tile->stride, tile->d_out + lane * tile->stride, dim);
    }
}

static void softmax_backward(RowTile *tile, const float *keys, KeyRun run, float scale) {
    dot_with_lanes(tile->probabilities, keys, run.count, tile->q_lanes, tile->count, tile->dim);
    dot_with_lanes(tile->d_scores, keys + tile->dim, run.count, tile->d_out_lanes, tile->count, tile->dim);
    for (int64_t lane = 0; lane < tile->count; lane += LANES) {
        Vec positions = vec_load(tile->positions + lane), log_sums = vec_load(tile->log_sums + lane);
        Vec baselines = vec_load(tile->baselines + lane);
        for (int64_t key = 0; key < run.count; key++) {
            int64_t at = key * QUERY_TILE + lane;
            Vec probability = vec_exp(vec_load(tile->probabilities + at) * scale - log_sums);
            probability = vec_select(positions < (float)(run.position + key), vec_all(0), probability);
            vec_store(tile->probabilities + at, probability);
            vec_store(tile->d_scores + at, probability * (vec_load(tile->d_scores + at) - baselines) * scale);
        }
    }
}

// d_keys[j] += Σ weights[j, lane] × rows[lane], and the same for values.
static void mix_into_keys(float *d_keys, const float *weights, const float *rows, const RowTile *tile,
                          KeyRun run) {
    KERNEL(multiply)
    (&(Gemm){.rows = run.count,
             .cols = tile->dim,
             .depth = tile->count,
             .x = weights,
             .x_stride = QUERY_TILE,
             .x_step = 1,
             .y = rows,
             .y_stride = tile->stride,
             .out = d_keys,
             .out_stride = tile->key_stride,
             .resume = true});
}

// `scratch` is [2 head_dim + 2 RUN_KEYS, QUERY_TILE].
static void sequence_backward(float *scratch, const AttentionGradients *gradients, const Attention *attention,
                              const Sequence *sequence, const Batch *batch, int64_t head) {
    int64_t heads = attention->shape.heads, dim = attention->shape.head_dim;
    int64_t kv_head = head / (heads / attention->shape.kv_heads);
    int64_t entries = d_kv_entries(attention->shape, batch), summed = heads / entries;
    RowTile tile = {.dim = dim, .stride = heads * dim, .key_stride = entries * 2 * dim, .q_lanes = scratch};
    float *d_kv = gradients->d_kv + head / summed * 2 * dim;
    for (int64_t row = 0; head % summed == 0 && row < sequence->rows; row++)
        memset(d_kv + batch->slots[sequence->first_row + row] * tile.key_stride, 0,
               2 * (size_t)dim * sizeof(float));
    tile.d_out_lanes = tile.q_lanes + dim * QUERY_TILE;
    tile.probabilities = tile.d_out_lanes + dim * QUERY_TILE;
    tile.d_scores = tile.probabilities + (int64_t)RUN_KEYS * QUERY_TILE;

    for (int32_t row = 0; row < sequence->rows; row += QUERY_TILE) {
        int32_t count = SMALLER(QUERY_TILE, sequence->rows - row),
                position = sequence->length - sequence->rows + row;
        int64_t index = (sequence->first_row + row) * heads + head;
        tile.count = count;
        cpu_note_progress();
        load_tile(&tile, gradients, attention, index, position);
        EACH_RUN(run, sequence, batch->pages, position + count) {
            const float *keys = run_keys(attention, kv_head, run);
            float *d_keys = d_kv + run.slot * tile.key_stride;
            softmax_backward(&tile, keys, run, score_scale(attention->shape));
            mix_into_lanes(gradients->d_q + index * dim, tile.stride, tile.d_scores, keys, run, count, dim);
            mix_into_keys(d_keys, tile.d_scores, tile.q, &tile, run);
            mix_into_keys(d_keys + dim, tile.probabilities, tile.d_out, &tile, run);
        }
    }
}

// Lists the first sequence and those that have no prefix, and then the end. Returns their count.
static int32_t find_leaders(int32_t *leaders, const Batch *batch) {
    int32_t count = 0, followers_end = batch->earlier_slots > 0 ? batch->rows : 0;
    for (int32_t i = 0; i < batch->sequence_count; i++) {
        const Sequence *sequence = &batch->sequences[i];
        int32_t end = sequence->first_row + sequence->rows;
        REQUIRE(batch->slots[sequence->first_row] == batch->earlier_slots + sequence->first_row);
        REQUIRE(i == 0 || sequence->rows == sequence->length - sequence->prefix_length);
        if (i == 0 || sequence->prefix_length == 0)
            leaders[count++] = i;
        if (sequence->prefix_length == 0)
            followers_end = end + sequence->follower_rows;
        REQUIRE(end <= followers_end);
    }
    leaders[count] = batch->sequence_count;
    return count;
}

void KERNEL(attention_backward)(Device *device, const AttentionGradients *gradients,
                                const Attention *attention, const Batch *batch) {
    if (batch->rows == 0)
        return;
    HeadShape shape = attention->shape;
    Scratch scratch = cpu_scratch(device, (size_t)(batch->sequence_count + 1) * sizeof(int32_t),
                                  (size_t)(shape.head_dim + RUN_KEYS) * 2 * QUERY_TILE * sizeof(float));
    int32_t *leaders = scratch.shared, count = find_leaders(leaders, batch);
    int32_t entries = d_kv_entries(shape, batch), summed = shape.heads / entries;
    memset(gradients->d_kv, 0, sizeof(float) * (size_t)batch->earlier_slots * entries * 2 * shape.head_dim);
    PARALLEL_TASKS(device, 2 * attention_work(shape, batch))
    for (int32_t task = 0; task < count * entries; task++)
        for (int32_t head = task % entries * summed; head < (task % entries + 1) * summed; head++)
            for (int32_t i = leaders[task / entries]; i < leaders[task / entries + 1]; i++)
                sequence_backward(scratch_slice(scratch), gradients, attention, &batch->sequences[i], batch,
                                  head);
}
