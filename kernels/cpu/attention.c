// Causal attention. A query's scores are all made before its softmax, and each of its sums is one
// chain over the keys in order, to which masked keys add zero. So neither the rows beside it nor
// the pages change its bits.
#include "kernels/cpu/attention.h"

#include <string.h>

// Queries of one sequence that read the same KV head. They are numbered by row, then by head.
typedef struct {
    const Sequence *sequence;
    int32_t first, count;
} QueryTile;

typedef struct {
    float positions[QUERY_TILE], maxima[QUERY_TILE], sums[QUERY_TILE];
    int64_t indices[QUERY_TILE]; // row × heads + head
    int32_t keys;                // that the last query sees
} Lanes;

static void find_lanes(Lanes *lanes, QueryTile tile, HeadShape shape, int32_t kv_head) {
    const Sequence *sequence = tile.sequence;
    int32_t group = shape.heads / shape.kv_heads;
    for (int32_t lane = 0; lane < ROUND_UP(tile.count, LANES); lane++) {
        int32_t query = tile.first + SMALLER(lane, tile.count - 1), row = query / group;
        int32_t position = sequence->length - sequence->rows + row, head = kv_head * group + query % group;
        lanes->positions[lane] = (float)position;
        lanes->indices[lane] = (int64_t)(sequence->first_row + row) * shape.heads + head;
        lanes->keys = position + 1;
    }
}

// Turns scores into exp(scaled score - maximum), for one vector of lanes.
static void exponentiate(float *scores, Lanes *lanes, int64_t lane, float scale) {
    Vec positions = vec_load(lanes->positions + lane), maximum = vec_all(-INFINITY), sum = vec_all(0);
    float *column = scores + lane;
    for (int64_t key = (int64_t)positions[0] + 1; key < lanes->keys; key++) {
        float *at = column + key * QUERY_TILE;
        vec_store(at, vec_select(positions < (float)key, vec_all(-INFINITY), vec_load(at)));
    }
    for (int64_t key = 0; key < lanes->keys; key++)
        maximum = vec_max(vec_load(column + key * QUERY_TILE), maximum);
    for (int64_t key = 0; key < lanes->keys; key++) {
        Vec weight = vec_exp((vec_load(column + key * QUERY_TILE) - maximum) * scale);
        vec_store(column + key * QUERY_TILE, weight);
        sum += weight;
    }
    vec_store(lanes->maxima + lane, maximum * scale);
    vec_store(lanes->sums + lane, sum);
}

// `scratch` is [2 head_dim + keys, QUERY_TILE].
static void attend(float *scratch, const Attention *attention, const int32_t *pages, QueryTile tile,
                   int32_t kv_head) {
    int64_t dim = attention->shape.head_dim;
    float *rows = scratch, *transposed = rows + dim * QUERY_TILE, *scores = transposed + dim * QUERY_TILE;
    Lanes lanes = {0};
    find_lanes(&lanes, tile, attention->shape, kv_head);
    for (int64_t lane = 0; lane < tile.count; lane++)
        memcpy(rows + lane * dim, (const float *)attention->q + lanes.indices[lane] * dim,
               (size_t)dim * sizeof(float));
    KERNEL(transpose)(transposed, QUERY_TILE, rows, dim, tile.count, dim);

    EACH_RUN(run, tile.sequence, pages, lanes.keys) {
        dot_with_lanes(scores + (int64_t)run.position * QUERY_TILE, run_keys(attention, kv_head, run),
                       run.count, transposed, tile.count, dim);
    }
    for (int64_t lane = 0; lane < tile.count; lane += LANES)
        exponentiate(scores, &lanes, lane, score_scale(attention->shape));
    EACH_RUN(run, tile.sequence, pages, lanes.keys) {
        mix_into_lanes(rows, dim, scores + (int64_t)run.position * QUERY_TILE,
                       run_keys(attention, kv_head, run) + dim, run, tile.count, dim);
    }

    for (int64_t lane = 0; lane < tile.count; lane++) {
        float *out = (float *)attention->out + lanes.indices[lane] * dim, inverse = 1 / lanes.sums[lane];
        for (int64_t i = 0; i < dim; i++)
            out[i] = rows[lane * dim + i] * inverse;
        attention->log_sum[lanes.indices[lane]] = lanes.maxima[lane] + logf(lanes.sums[lane]);
    }
}

void KERNEL(attention)(Device *device, const Attention *attention, const Batch *batch) {
    HeadShape shape = attention->shape;
    int32_t group = shape.heads / shape.kv_heads, longest = 0;
    for (int32_t i = 0; i < batch->sequence_count; i++)
        longest = LARGER(longest, batch->sequences[i].length);
    REQUIRE(longest <= 1 << 24); // positions are compared as floats
    size_t most_tiles = (size_t)batch->sequence_count + (size_t)batch->rows * (size_t)group / QUERY_TILE;
    Scratch scratch = cpu_scratch(device, most_tiles * sizeof(QueryTile),
                                  (size_t)(2 * shape.head_dim + longest) * QUERY_TILE * sizeof(float));
    QueryTile *tiles = scratch.shared;
    int32_t count = 0;
    for (int32_t i = 0; i < batch->sequence_count; i++) {
        int32_t queries = batch->sequences[i].rows * group;
        for (int32_t first = 0; first < queries; first += QUERY_TILE)
            tiles[count++] = (QueryTile){&batch->sequences[i], first, SMALLER(QUERY_TILE, queries - first)};
    }
    // Tiles of one KV head follow each other, so that a shared prefix stays in cache.
    PARALLEL_TASKS(device, attention_work(shape, batch))
    for (int32_t task = 0; task < count * shape.kv_heads; task++) {
        attend(scratch_slice(scratch), attention, batch->pages, tiles[task % count], task / count);
        cpu_note_progress();
    }
}
