#include "model/head.h"

#include "base/memory.h"

int32_t head_chunk_rows(const Model *model) {
    // Each chunk reads and writes the head's whole gradient, which a GPU repays only with many rows.
    int64_t logits = model->device->kind == DEVICE_CUDA ? 1 << 29 : 1 << 25;
    const int64_t step = 128;
    return (int32_t)LARGER(logits / model_head(model).y_stride / step * step, step);
}

Head head_allocate(const Model *model, int32_t capacity, Arena *arena) {
    int64_t logits = capacity * model_head(model).y_stride;
    Head head = {capacity, take_operands(arena, model, (int64_t)capacity * model->config->hidden)};
    head.logits = TAKE(arena, float, logits);
    head.blocks = TAKE(arena, BlockSoftmax, logits / VOCAB_BLOCK);
    if (model_shards(model) > 1)
        head.pieces = TAKE(arena, float, logits);
    if (model->config->value_head)
        head.values = TAKE(arena, float, capacity);
    return head;
}

// Every shard gets all logits, so sampling and scoring do not know of shards.
static void gather_logits(const Model *model, const Head *head, Linear linear, int32_t rows) {
    int32_t shards = model_shards(model), me = model_shard(model);
    int64_t *starts = NEW(int64_t, shards + 1);
    BoxCopy *copies = NEW(BoxCopy, shards);
    for (int32_t shard = 0; shard < shards; shard++) {
        Span held = model_outputs(model, shard);
        int32_t cols = ROUND_UP(held.count, VOCAB_BLOCK);
        starts[shard + 1] = starts[shard] + (int64_t)rows * cols;
        copies[shard] = (BoxCopy){head->logits + held.first,
                                  head->pieces + starts[shard],
                                  rows,
                                  cols,
                                  linear.y_stride,
                                  cols,
                                  DTYPE_F32,
                                  DTYPE_F32};
    }
    linear.y_stride = copies[me].cols;
    linear_forward(model->device, linear, as_wide(head->pieces + starts[me], NULL), head->hidden, rows);
    parallel_all_gather(model, head->pieces, starts, 0, shards);
    model->device->ops->copy_boxes(model->device, copies, shards);
    free(copies);
    free(starts);
}

static void project(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                    int32_t count, Epilogue epilogue) {
    REQUIRE(count <= head->capacity);
    Device *device = model->device;
    Linear linear = model_padded_head(model);
    size_t row_bytes = (size_t)linear.inputs * dtype_size(device->operand);
    device->ops->gather(device, head->hidden, activations->hidden, rows, count, row_bytes);
    if (model_shards(model) == 1) {
        linear_forward(device, linear, with_epilogue(as_wide(head->logits, NULL), epilogue), head->hidden,
                       count);
        return;
    }
    gather_logits(model, head, linear, count);
    epilogue_run(device, &epilogue, head->logits, count, (int32_t)linear.y_stride);
}

Logits head_forward(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                    int32_t count, float temperature, const int32_t *only_tokens) {
    Logits logits = {count,           model->config->vocab, model_head(model).y_stride,
                     1 / temperature, head->logits,         head->blocks};
    project(model, head, activations, rows, count,
            (Epilogue){EPILOGUE_SOFTMAX_BLOCKS, .logits = &logits, only_tokens});
    return logits;
}

void head_values(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                 int32_t count, float *values) {
    Device *device = model->device;
    project(model, head, activations, rows, count, (Epilogue){0});
    BoxCopy column = {head->values, head->logits, count, 1, 1, model_head(model).y_stride,
                      DTYPE_F32,    DTYPE_F32};
    device->ops->copy_boxes(device, &column, 1);
    device->ops->download(device, values, head->values, (size_t)count * sizeof *values);
}
