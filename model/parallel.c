#include "model/parallel.h"

// A GEMM with fewer outputs than this leaves multiprocessors idle, unless its leaves run side by side.
enum { FILLING_OUTPUTS = 132 * 128 * 128 };

SumScratch sum_scratch_allocate(const Model *model, int32_t rows, int64_t width, Arena *arena) {
    int32_t shards = model_shards(model);
    int64_t size = rows * width, split = shards == 1 ? SMALLER(size * model->leaves, FILLING_OUTPUTS) : 0;
    SumScratch scratch = {take_operands(arena, model, LARGER(size, split))};
    if (shards > 1)
        scratch.inbox = take_operands(arena, model, shards * most_own_rows(model, rows) * width);
    return scratch;
}

static Span rows_of_shard(const Model *model, int32_t rows, int32_t shard) {
    int32_t each = own_leaves(model) * band_rows(model, rows), first = SMALLER(shard * each, rows);
    return (Span){first, SMALLER(each, rows - first)};
}

Span own_rows(const Model *model, int32_t rows) {
    return rows_of_shard(model, rows, model_shard(model));
}

static Span leaf_span(const Model *model, int32_t param, int32_t leaf) {
    const Param *tensor = &model->weights->table->params[param];
    Mesh by_leaves = {.tp = model->leaves, .dp = 1};
    int32_t index = model_shard(model) * own_leaves(model) + leaf;
    Box whole = shards_box(model->weights, param), part = mesh_box(by_leaves, index, tensor);
    if (mesh_repeats(by_leaves, index, tensor))
        return (Span){0};
    return tensor->cut.rows == AXIS_TP ? (Span){(int32_t)(part.row - whole.row), (int32_t)part.rows}
                                       : (Span){(int32_t)(part.col - whole.col), (int32_t)part.cols};
}

// A leaf has some rows of each tensor of a column-parallel matrix. Row-parallel ones share their columns.
Leaves linear_leaves(const Model *model, Linear linear) {
    _Static_assert((int)MAX_FUSED <= (int)LEAF_SPANS, "each fused tensor needs a span");
    Leaves leaves = {own_leaves(model)};
    for (int32_t i = 0, start = 0; i < linear.fused; i++) {
        for (int32_t leaf = 0; leaf < leaves.count; leaf++) {
            leaves.spans[leaf][i] = leaf_span(model, linear.param + i, leaf);
            leaves.spans[leaf][i].first += start;
        }
        start += (int32_t)shards_box(model->weights, linear.param + i).rows;
    }
    return leaves;
}

// The length of a subtree that is one plain chain from 0 on, which any GEMM kernel can take, or else 0.
static int32_t plain_length(const Leaves *leaves) {
    int32_t length = 0;
    for (const Span *span = leaves->spans[0]; span < leaves->spans[0] + LEAF_SPANS; length += span++->count)
        if (span->count > 0 && (span->first != length || span->count % LEAF_STEP != 0))
            return 0;
    return leaves->count == 1 ? length : 0;
}

static void subtree_forward(const Model *model, Linear linear, void *y, int32_t parts, const void *x,
                            int32_t rows) {
    Leaves leaves = linear_leaves(model, linear);
    GemmOutput out = {y, .leaves = plain_length(&leaves) ? NULL : &leaves, .parts = parts};
    linear_forward(model->device, linear, out, x, rows);
}

void subtree_input_gradient(const Model *model, Linear linear, void *d_x, int32_t parts, const void *d_y,
                            int32_t rows) {
    Leaves leaves = linear_leaves(model, linear);
    int32_t plain = plain_length(&leaves);
    linear.outputs = plain ? plain : linear.outputs;
    linear_input_gradient(model->device, linear,
                          (GemmOutput){d_x, .leaves = plain ? NULL : &leaves, .parts = parts}, d_y, rows);
}

Reduction reduction_of(const Model *model, SumScratch scratch, int32_t rows, int32_t width) {
    int32_t parts = model_shards(model) == 1 && model->device->kind == DEVICE_CUDA ? model->leaves : 1;
    while (parts > 1 && (int64_t)parts * rows * width > FILLING_OUTPUTS)
        parts /= TREE_CHILDREN(parts);
    return (Reduction){model, scratch, rows, width, parts};
}

// Some rows of an operand matrix, on their way to or from a peer.
static Transfer rows_transfer(const Model *model, int32_t peer, bool is_send, void *matrix, Span rows,
                              int64_t width) {
    size_t row_bytes = (size_t)width * dtype_size(model->device->operand);
    return (Transfer){peer, is_send, (char *)matrix + (size_t)rows.first * row_bytes,
                      (size_t)rows.count * row_bytes};
}

static Transfer inbox_transfer(const Reduction *sum, int32_t peer) {
    int32_t rows = own_rows(sum->model, sum->rows).count;
    return rows_transfer(sum->model, peer, false, sum->scratch.inbox, (Span){peer * rows, rows}, sum->width);
}

// Swaps subtrees with some of the shards.
static void start_with(const Reduction *sum, Span peers) {
    const Model *model = sum->model;
    Transfer transfers[2 * MAX_LEAVES];
    int32_t used = 0;
    for (int32_t peer = peers.first; peer < peers.first + peers.count; peer++) {
        if (peer == model_shard(model))
            continue;
        transfers[used++] = rows_transfer(model, peer, true, sum->scratch.partial,
                                          rows_of_shard(model, sum->rows, peer), sum->width);
        transfers[used++] = inbox_transfer(sum, peer);
    }
    if (used > 0)
        model->peers->ops->start(model->peers, transfers, used);
}

void reduction_start(const Reduction *sum) {
    start_with(sum, (Span){0, model_shards(sum->model)});
}

static void forward_for(const Reduction *sum, Linear linear, const void *x, Span peers) {
    const Model *model = sum->model;
    int64_t first = rows_of_shard(model, sum->rows, peers.first).first;
    int32_t end = rows_of_shard(model, sum->rows, peers.first + peers.count).first;
    subtree_forward(model, linear,
                    (void *)operand_at(model->device, sum->scratch.partial, first * sum->width), sum->parts,
                    operand_at(model->device, x, first * linear.x_stride), end - (int32_t)first);
    start_with(sum, peers);
}

// In a large batch, the rows of the other half of the shards travel while this half's are computed.
void reduction_start_forward(const Reduction *sum, Linear linear, const void *x) {
    int32_t shards = model_shards(sum->model), half = shards / 2;
    int32_t least_rows = sum->model->device->kind == DEVICE_CUDA ? 4096 : 64;
    if (shards % 2 != 0 || sum->rows < least_rows) {
        forward_for(sum, linear, x, (Span){0, shards});
        return;
    }
    int32_t mine = model_shard(sum->model) / half * half;
    forward_for(sum, linear, x, (Span){half - mine, half});
    forward_for(sum, linear, x, (Span){mine, half});
}

TreeSum reduction_finish(const Reduction *sum) {
    const Model *model = sum->model;
    int32_t shards = model_shards(model), me = model_shard(model);
    TreeSum tree = {shards * sum->parts};
    if (shards > 1)
        model->peers->ops->finish(model->peers);
    for (int32_t i = 0; i < tree.count; i++) {
        int64_t row = (int64_t)(i % sum->parts) * sum->rows + own_rows(model, sum->rows).first;
        tree.parts[i] = i / sum->parts == me
                            ? operand_at(model->device, sum->scratch.partial, row * sum->width)
                            : inbox_transfer(sum, i).data;
    }
    return tree;
}

// Of each shard's own rows of an operand matrix, and of its bands of `d_gains` unless that is NULL.
static void all_gather_rows(const Model *model, void *matrix, int32_t rows, int64_t width, float *d_gains) {
    Transfer transfers[4 * MAX_LEAVES];
    int32_t used = 0, me = model_shard(model);
    int64_t gains = own_leaves(model) * width;
    for (int32_t i = 0; i < 2 * model_shards(model); i++) {
        int32_t peer = i / 2, owner = i % 2 ? peer : me;
        if (peer == me)
            continue;
        transfers[used++] =
            rows_transfer(model, peer, owner == me, matrix, rows_of_shard(model, rows, owner), width);
        if (d_gains)
            transfers[used++] =
                (Transfer){peer, owner == me, d_gains + owner * gains, sizeof(float) * (size_t)gains};
    }
    if (used == 0)
        return;
    model->peers->ops->start(model->peers, transfers, used);
    model->peers->ops->finish(model->peers);
}

static void *own_part(const Model *model, void *matrix, int32_t rows, int64_t width) {
    return (void *)operand_at(model->device, matrix, own_rows(model, rows).first * width);
}

void reduction_finish_everywhere(const Reduction *sum, void *out) {
    const Model *model = sum->model;
    TreeSum tree = reduction_finish(sum);
    model->device->ops->add_tree(model->device, own_part(model, out, sum->rows, sum->width), &tree,
                                 (int64_t)own_rows(model, sum->rows).count * sum->width);
    all_gather_rows(model, out, sum->rows, sum->width, NULL);
}

void stream_norm(const Model *model, void *out, Norm norm) {
    int32_t rows = norm.rows;
    norm.rows = own_rows(model, rows).count;
    model->device->ops->norm(model->device, own_part(model, out, rows, norm.width), &norm);
    all_gather_rows(model, out, rows, norm.width, NULL);
}

void stream_norm_backward(const Model *model, NormGradients gradients, Norm norm, void *d_gain) {
    Device *device = model->device;
    int32_t rows = norm.rows, width = norm.width;
    float *d_gains = gradients.d_gains;
    NormGradients own = {gradients.d_out,
                         gradients.d_x,
                         own_part(model, gradients.d_x_operand, rows, width),
                         d_gains + (int64_t)model_shard(model) * own_leaves(model) * width,
                         band_rows(model, rows),
                         own_leaves(model),
                         model->leaves};
    norm.rows = own_rows(model, rows).count;
    device->ops->norm_backward(device, &own, &norm);
    all_gather_rows(model, gradients.d_x_operand, rows, width, d_gains);
    device->ops->add_parts(device, d_gains, NULL, d_gains, model->leaves, width, width);
    device->ops->narrow(device, d_gain, d_gains, width);
}

void parallel_all_gather(const Model *model, float *values, const int64_t *starts) {
    Transfer transfers[2 * MAX_LEAVES];
    int32_t me = model_shard(model), used = 0;
    for (int32_t i = 0; i < model_shards(model); i++) {
        if (i == me)
            continue;
        transfers[used++] =
            (Transfer){i, true, values + starts[me], sizeof(float) * (size_t)(starts[me + 1] - starts[me])};
        transfers[used++] =
            (Transfer){i, false, values + starts[i], sizeof(float) * (size_t)(starts[i + 1] - starts[i])};
    }
    if (used == 0)
        return;
    model->peers->ops->start(model->peers, transfers, used);
    model->peers->ops->finish(model->peers);
}
