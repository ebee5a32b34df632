#include "model/head.h"

#include "base/integers.h"
#include "model/head_shards.h"

static int64_t whole_stride(const Model *model) {
    return (int64_t)head_blocks(model) * VOCAB_BLOCK;
}

int32_t head_chunk_rows(const Model *model) {
    // Each chunk reads and writes the head's whole gradient, which a GPU repays only with many rows.
    int64_t logits = model->device->kind == DEVICE_CUDA ? 1 << 29 : 1 << 25;
    const int64_t step = 128;
    return (int32_t)LARGER(logits / whole_stride(model) / step * step, step);
}

Head head_allocate(const Model *model, int32_t capacity, HeadUse use, Arena *arena) {
    int64_t shards = model_shards(model), blocks = (int64_t)capacity * head_blocks(model);
    int64_t whole_rows = use == HEAD_SAMPLES ? CEIL_DIV(capacity, shards) * whole_stride(model) : 0;
    Head head = {capacity, take_operands(arena, model, (int64_t)capacity * model->config->hidden)};
    head.logits = TAKE(arena, float, LARGER(capacity * model_head(model).y_stride, whole_rows));
    head.blocks = TAKE(arena, BlockSoftmax, blocks);
    if (shards > 1) {
        size_t joined =
            LARGER((size_t)blocks * sizeof *head.blocks, (size_t)whole_rows * sizeof *head.logits);
        head.inbox = arena_take(arena, LARGER(joined, (size_t)(shards * capacity) * SAMPLED_BYTES));
    }
    if (model->config->value_head)
        head.values = TAKE(arena, float, capacity);
    return head;
}

static void project(const Model *model, const Head *head, HeadChunk chunk, Epilogue epilogue) {
    REQUIRE(chunk.count <= head->capacity);
    Device *device = model->device;
    Linear linear = model_padded_head(model);
    size_t row_bytes = (size_t)linear.inputs * dtype_size(device->operand);
    device->ops->gather(device, head->hidden, chunk.activations->hidden, chunk.rows, chunk.count, row_bytes);
    if (linear.outputs > 0)
        linear_forward(device, linear, with_epilogue(as_wide(head->logits, NULL), epilogue), head->hidden,
                       chunk.count);
}

// This shard's columns, with the blocks of all. See Epilogue.tokens for `only_tokens`.
static Logits own_columns(const Model *model, const Head *head, HeadChunk chunk, float temperature,
                          const int32_t *only_tokens) {
    Span held = model_outputs(model, model_shard(model));
    Logits logits = {chunk.count,  held.count,   model_head(model).y_stride, 1 / temperature,
                     head->logits, head->blocks, .first = held.first};
    project(model, head, chunk, (Epilogue){EPILOGUE_SOFTMAX_BLOCKS, .logits = &logits, only_tokens});
    if (model_shards(model) > 1) {
        head_all_gather_blocks(model, head->inbox, head->blocks, chunk.count);
        logits.all_blocks = head_blocks(model);
    }
    return logits;
}

// All columns of this shard's share of the rows.
static Logits own_rows_whole(const Model *model, const Head *head, HeadChunk chunk, float temperature) {
    project(model, head, chunk, (Epilogue){0});
    head_all_to_all_logits(model, head->inbox, head->logits, chunk.count);
    Logits logits = {head_row_share(model, chunk.count).count,
                     model->config->vocab,
                     whole_stride(model),
                     1 / temperature,
                     head->logits,
                     head->blocks};
    model->device->ops->softmax_blocks(model->device, &logits);
    return logits;
}

Logits head_score(const Model *model, const Head *head, HeadChunk chunk, float temperature,
                  const int32_t *tokens, TokenScore *scores, bool keeps_logits) {
    size_t bytes = (size_t)chunk.count * sizeof *scores;
    head_results_begin(model, scores, bytes);
    Logits logits = own_columns(model, head, chunk, temperature, keeps_logits ? NULL : tokens);
    model->device->ops->score(model->device, scores, &logits, tokens);
    head_results_merge(model, head->inbox, scores, bytes);
    return logits;
}

void head_sample(const Model *model, const Head *head, HeadChunk chunk, float temperature, Truncation keep,
                 const uint64_t *draws, TokenScore *scores) {
    Device *device = model->device;
    size_t bytes = (size_t)chunk.count * SAMPLED_BYTES;
    head_results_begin(model, scores, bytes);
    // A truncation ranks a row's tokens, which takes many passes over all of them.
    bool by_rows = model_shards(model) > 1 && (keep.top_k > 0 || keep.top_p < 1);
    Logits logits = by_rows ? own_rows_whole(model, head, chunk, temperature)
                            : own_columns(model, head, chunk, temperature, NULL);
    int32_t first = by_rows ? head_row_share(model, chunk.count).first : 0;
    int32_t *tokens = (int32_t *)(scores + chunk.count) + first;
    device->ops->sample(device, tokens, &logits, draws + first, keep);
    device->ops->score(device, scores + first, &logits, tokens);
    head_results_merge(model, head->inbox, scores, bytes);
}

void head_values(const Model *model, const Head *head, HeadChunk chunk, float *values) {
    Device *device = model->device;
    Linear linear = model_head(model);
    size_t bytes = (size_t)chunk.count * sizeof *values;
    head_results_begin(model, head->values, bytes);
    project(model, head, chunk, (Epilogue){0});
    BoxCopy column = {head->values, head->logits, chunk.count, 1, 1, linear.y_stride, DTYPE_F32, DTYPE_F32};
    device->ops->copy_boxes(device, &column, linear.outputs > 0);
    head_results_merge(model, head->inbox, head->values, bytes);
    device->ops->download(device, values, head->values, bytes);
}
