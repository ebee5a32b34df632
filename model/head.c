#include "model/head.h"

int32_t head_chunk_rows(const Model *model) {
    // Each chunk reads and writes the head's whole gradient, which a GPU repays only with many rows.
    int64_t logits = model->device->kind == DEVICE_CUDA ? 1 << 29 : 1 << 25;
    const int64_t step = 128;
    return (int32_t)LARGER(logits / model_head(model).y_stride / step * step, step);
}

Head head_place(const Model *model, int32_t capacity, Arena *arena) {
    int64_t logits = capacity * model_head(model).y_stride;
    Head head = {capacity, take_operands(arena, model, (int64_t)capacity * model->config->hidden)};
    head.logits = TAKE(arena, float, logits);
    head.blocks = TAKE(arena, BlockSoftmax, logits / VOCAB_BLOCK);
    return head;
}

Logits head_forward(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                    int32_t count, float temperature) {
    REQUIRE(count <= head->capacity);
    Device *device = model->device;
    Linear linear = model_head(model);
    size_t row_bytes = (size_t)linear.inputs * dtype_size(device->operand);
    device->ops->gather(device, head->hidden, activations->hidden, rows, count, row_bytes);
    linear_forward(device, linear, as_wide(head->logits, NULL), head->hidden, count);
    Logits logits = {count, linear.outputs, linear.y_stride, 1 / temperature, head->logits, head->blocks};
    device->ops->softmax_blocks(device, &logits);
    return logits;
}
