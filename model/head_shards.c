#include "model/head_shards.h"

#include "base/integers.h"

static Span rows_of_shard(const Model *model, int32_t shard, int32_t rows) {
    int64_t first = part_start(rows, model_shards(model), shard);
    return (Span){(int32_t)first, (int32_t)(part_start(rows, model_shards(model), shard + 1) - first)};
}

Span head_row_share(const Model *model, int32_t rows) {
    return rows_of_shard(model, model_shard(model), rows);
}

// Of a matrix that has `width` columns for each block.
static Span columns_of_shard(const Model *model, int32_t shard, int32_t width) {
    Span held = model_outputs(model, shard);
    return (Span){held.first / VOCAB_BLOCK * width, CEIL_DIV(held.count, VOCAB_BLOCK) * width};
}

static BoxCopy float_copy(float *to, int64_t to_stride, const float *from, int64_t rows, int64_t cols) {
    return (BoxCopy){to, from, rows, cols, to_stride, cols, DTYPE_F32, DTYPE_F32};
}

static void join_columns(const Model *model, float *inbox, float *matrix, int32_t rows, int32_t width,
                         bool shares_rows) {
    Device *device = model->device;
    Group *group = model->peers;
    REQUIRE(group->size <= MAX_LEAVES);
    Transfer transfers[2 * MAX_LEAVES];
    BoxCopy joins[MAX_LEAVES];
    int64_t own = columns_of_shard(model, group->member, width).count;
    int64_t my_rows = shares_rows ? head_row_share(model, rows).count : rows;
    int32_t count = 0;
    for (int32_t shard = 0; shard < group->size; shard++) {
        Span cols = columns_of_shard(model, shard, width);
        Span their_rows = shares_rows ? rows_of_shard(model, shard, rows) : (Span){0, rows};
        float *sent = matrix + their_rows.first * own, *piece = inbox + my_rows * cols.first;
        joins[shard] =
            float_copy(matrix + cols.first, (int64_t)head_blocks(model) * width, piece, my_rows, cols.count);
        if (shard == group->member) {
            BoxCopy aside = float_copy(piece, own, sent, my_rows, own);
            device->ops->copy_boxes(device, &aside, 1);
            continue;
        }
        transfers[count++] = (Transfer){shard, true, sent, sizeof(float) * (size_t)(their_rows.count * own)};
        transfers[count++] = (Transfer){shard, false, piece, sizeof(float) * (size_t)(my_rows * cols.count)};
    }
    group->ops->start(group, transfers, count);
    group->ops->finish(group);
    device->ops->copy_boxes(device, joins, group->size);
}

void head_all_gather_blocks(const Model *model, void *inbox, BlockSoftmax *blocks, int32_t rows) {
    join_columns(model, inbox, (float *)blocks, rows, sizeof *blocks / sizeof(float), false);
}

void head_all_to_all_logits(const Model *model, void *inbox, float *logits, int32_t rows) {
    join_columns(model, inbox, logits, rows, VOCAB_BLOCK, true);
}

// What a shard does not write keeps all its bits set, so it drops out of an AND.
void head_results_begin(const Model *model, void *results, size_t bytes) {
    if (model_shards(model) > 1)
        model->device->ops->fill(model->device, results, 0xff, bytes);
}

void head_results_merge(const Model *model, void *inbox, void *results, size_t bytes) {
    if (model_shards(model) == 1)
        return;
    Group *group = model->peers;
    REQUIRE(group->size <= MAX_LEAVES);
    Transfer transfers[2 * MAX_LEAVES];
    int32_t count = 0;
    for (int32_t i = 1; i < group->size; i++) {
        int32_t peer = (group->member + i) % group->size;
        transfers[count++] = (Transfer){peer, true, results, bytes};
        transfers[count++] = (Transfer){peer, false, (char *)inbox + (size_t)(i - 1) * bytes, bytes};
    }
    group->ops->start(group, transfers, count);
    group->ops->finish(group);
    model->device->ops->bitwise_and(model->device, results, inbox, group->size - 1,
                                    (int64_t)(bytes / sizeof(uint32_t)));
}
