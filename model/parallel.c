#include "model/parallel.h"

#include "base/memory.h"

SumScratch sum_scratch_allocate(const Model *model, int64_t size, Arena *arena) {
    int32_t shards = model_shards(model);
    SumScratch scratch = {0};
    if (model->leaves > 1)
        scratch.leaves = TAKE(arena, float, own_leaves(model) * size);
    if (shards > 1)
        scratch.inbox = TAKE(arena, float, ROUND_UP(size, shards));
    return scratch;
}

// `count` is a power of a prime, which is how many children each node has. It works in place.
static void add_tree(Device *device, float *out, const float *addend, float *parts, int32_t count,
                     int64_t size) {
    int32_t radix = SMALLER(count, 2);
    while (count % radix != 0)
        radix++;
    int64_t stride = size;
    for (; count > radix; count /= radix, stride *= radix)
        for (float *first = parts; first < parts + count * stride; first += radix * stride)
            device->ops->add_parts(device, first, NULL, first, radix, stride, size);
    device->ops->add_parts(device, out, addend, parts, count, stride, size);
}

void parallel_all_gather(const Model *model, float *values, const int64_t *starts, int32_t first,
                         int32_t count) {
    Group *group = model->peers;
    int32_t me = group->member - first, used = 0;
    Transfer *transfers = NEW(Transfer, 2 * count);
    for (int32_t i = 0; i < count; i++) {
        if (i == me)
            continue;
        transfers[used++] = (Transfer){first + i, true, values + starts[me],
                                       sizeof(float) * (size_t)(starts[me + 1] - starts[me])};
        transfers[used++] = (Transfer){first + i, false, values + starts[i],
                                       sizeof(float) * (size_t)(starts[i + 1] - starts[i])};
    }
    group->ops->start(group, transfers, used);
    group->ops->finish(group);
    free(transfers);
}

// A reduce-scatter, in which each shard finishes the tree for one slice, and then an all-gather.
static void all_reduce(const Model *model, SumScratch scratch, float *out, const float *addend,
                       float *subtree, int64_t size) {
    Device *device = model->device;
    Group *group = model->peers;
    if (model->sums_freely && group->ops->sum) {
        group->ops->sum(group, subtree, size);
        device->ops->add_parts(device, out, addend, subtree, 1, size, size);
        return;
    }
    int64_t *starts = NEW(int64_t, group->size + 1);
    for (int32_t i = 0; i <= group->size; i++)
        starts[i] = part_start(size, group->size, i);
    int64_t start = starts[group->member], slice = starts[group->member + 1] - start;
    VECTOR(Transfer) transfers = {0};
    for (int32_t peer = 0; peer < group->size; peer++) {
        if (peer == group->member)
            continue;
        size_t their_bytes = sizeof(float) * (size_t)(starts[peer + 1] - starts[peer]);
        PUSH(&transfers, (Transfer){peer, true, subtree + starts[peer], their_bytes});
        PUSH(&transfers,
             (Transfer){peer, false, scratch.inbox + peer * slice, sizeof(float) * (size_t)slice});
    }
    group->ops->start(group, transfers.items, (int32_t)transfers.count);
    device->ops->add_parts(device, scratch.inbox + group->member * slice, NULL, subtree + start, 1, slice,
                           slice);
    group->ops->finish(group);
    add_tree(device, out + start, addend ? addend + start : NULL, scratch.inbox, group->size, slice);
    parallel_all_gather(model, out, starts, 0, group->size);
    free(transfers.items);
    free(starts);
}

void parallel_all_reduce_disjoint(const Model *model, SumScratch scratch, float *values, int64_t size) {
    if (model_shards(model) > 1)
        all_reduce(model, scratch, values, NULL, values, size);
}

static void add_leaves(const Model *model, SumScratch scratch, float *out, const float *addend,
                       int64_t size) {
    if (model_shards(model) == 1) {
        add_tree(model->device, out, addend, scratch.leaves, model->leaves, size);
        return;
    }
    if (own_leaves(model) > 1)
        add_tree(model->device, scratch.leaves, NULL, scratch.leaves, own_leaves(model), size);
    all_reduce(model, scratch, out, addend, scratch.leaves, size);
}

Span leaf_span(const Model *model, int32_t param, int32_t leaf) {
    const Param *tensor = &model->weights->table->params[param];
    Mesh by_leaves = {.tp = model->leaves, .dp = 1};
    int32_t index = model_shard(model) * own_leaves(model) + leaf;
    Box whole = shards_box(model->weights, param), part = mesh_box(by_leaves, index, tensor);
    if (mesh_repeats(by_leaves, index, tensor))
        return (Span){0};
    return tensor->cut.rows == AXIS_TP ? (Span){(int32_t)(part.row - whole.row), (int32_t)part.rows}
                                       : (Span){(int32_t)(part.col - whole.col), (int32_t)part.cols};
}

void parallel_forward(const Model *model, SumScratch scratch, Linear linear, float *y, const float *addend,
                      const void *x, int32_t rows) {
    Device *device = model->device;
    if (model->leaves == 1) {
        linear_forward(device, linear, as_wide(y, addend), x, rows);
        return;
    }
    int64_t size = (int64_t)rows * linear.outputs;
    for (int32_t leaf = 0; leaf < own_leaves(model); leaf++) {
        Span span = leaf_span(model, linear.param, leaf);
        Linear part = linear;
        part.weight = operand_at(device, linear.weight, span.first);
        part.inputs = span.count;
        REQUIRE(span.count > 0); // only the vocabulary may leave a leaf empty
        linear_forward(device, part, as_wide(scratch.leaves + leaf * size, NULL),
                       operand_at(device, x, span.first), rows);
    }
    add_leaves(model, scratch, y, addend, size);
}

// A leaf has some rows of each of the fused tensors, and adds their results in table order.
static void leaf_input_gradient(const Model *model, Linear linear, int32_t leaf, float *d_x, const void *d_y,
                                int32_t rows) {
    Device *device = model->device;
    const float *so_far = NULL;
    int64_t tensor_start = 0;
    for (int32_t param = linear.param; param < linear.param + linear.fused; param++) {
        Span span = leaf_span(model, param, leaf);
        int64_t first = tensor_start + span.first;
        tensor_start += shards_box(model->weights, param).rows;
        if (span.count == 0)
            continue;
        Linear part = linear;
        part.weight = operand_at(device, linear.weight, first * linear.weight_stride);
        part.outputs = span.count;
        linear_input_gradient(device, part, as_wide(d_x, so_far), operand_at(device, d_y, first), rows);
        so_far = d_x;
    }
    if (!so_far)
        device->ops->fill(device, d_x, 0, sizeof(float) * (size_t)rows * (size_t)linear.inputs);
}

void parallel_input_gradient(const Model *model, SumScratch scratch, Linear linear, float *d_x,
                             const void *d_y, int32_t rows) {
    if (model->leaves == 1) {
        linear_input_gradient(model->device, linear, as_wide(d_x, NULL), d_y, rows);
        return;
    }
    int64_t size = (int64_t)rows * linear.inputs;
    for (int32_t leaf = 0; leaf < own_leaves(model); leaf++)
        leaf_input_gradient(model, linear, leaf, scratch.leaves + leaf * size, d_y, rows);
    add_leaves(model, scratch, d_x, NULL, size);
}
