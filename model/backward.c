#include "model/backward.h"

#include "model/family.h"

// Sublayers take turns in one stretch of memory.
static void allocate_sublayers(Activations *activations, Arena *arena) {
    const Arena start = *arena;
    for (Sublayer *each = activations->sublayers; each < activations->sublayers + activations->count;
         each++) {
        Arena same = start;
        each->type->allocate_gradients(each, activations->limits.rows, &same);
        arena->used = LARGER(arena->used, same.used);
    }
}

// At least that of any shard's fused run of vectors.
static int64_t longest_vector(const ParamTable *table) {
    int64_t longest = 0;
    for (const Param *param = table->params; param < table->params + table->count; param++)
        longest = LARGER(longest, param->is_vector ? MAX_FUSED * param->rows : 0);
    return longest;
}

Backward backward_allocate(const Model *model, Activations *activations, const Head *head, Arena *arena) {
    const ModelConfig *config = model->config;
    int64_t rows = activations->limits.rows, stream = rows * config->hidden;
    Backward backward = {.d_logits = head->logits, .sums = activations->sums};
    if (model->device->operand != DTYPE_F32)
        backward.d_logits = take_operands(arena, model, head->capacity * model_head(model).y_stride);
    backward.d_chunk = take_operands(arena, model, (int64_t)head->capacity * config->hidden);
    int64_t table_rows = ROUND_UP(model_vocabulary(model, model_shard(model)).count, HEAD_ROW_MULTIPLE);
    if (!model->adapters)
        backward.d_table =
            TAKE(arena, float, LARGER(table_rows, model_padded_head(model).outputs) * config->hidden);
    backward.d_x = take_stream(model, activations->limits, arena);
    backward.d_x_operand = take_operands(arena, model, stream);
    backward.d_gains = TAKE(arena, float, (int64_t)model->leaves * config->hidden);
    backward.d_low_rank = take_operands(arena, model, rows * activations->low_rank_width);
    if (model->adapters)
        backward.unwanted = take_operands(arena, model, longest_vector(model->weights->table));
    backward.sorted = TAKE(arena, int32_t, 3 * rows + 1);
    allocate_sublayers(activations, arena);
    return backward;
}

static int compare_keys(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

// Leaves out the rows whose token another shard holds.
static TokenRows sort_rows_by_token(Device *device, int32_t *memory, Span held, const int32_t *tokens,
                                    int32_t all_rows) {
    int64_t *keys = NEW(int64_t, all_rows);
    int32_t rows = 0;
    for (int32_t row = 0; row < all_rows; row++)
        if (tokens[row] >= held.first && tokens[row] < held.first + held.count)
            keys[rows++] = (int64_t)tokens[row] << 32 | row;
    qsort(keys, (size_t)rows, sizeof *keys, compare_keys);

    size_t part = (size_t)rows, size = 3 * part + 1;
    int32_t *order = NEW(int32_t, size), *distinct = order + part, *starts = distinct + part, count = 0;
    for (int32_t i = 0; i < rows; i++) {
        order[i] = (int32_t)(keys[i] & INT32_MAX);
        if (i == 0 || tokens[order[i]] != tokens[order[i - 1]]) {
            distinct[count] = tokens[order[i]] - held.first;
            starts[count++] = i;
        }
    }
    starts[count] = rows;
    device->ops->upload(device, memory, order, size * sizeof *order);
    free(order);
    free(keys);
    return (TokenRows){count, .rows = memory, .tokens = memory + part, .starts = memory + 2 * part};
}

void backward_begin(const Model *model, Backward *backward, const int32_t *tokens, int32_t rows) {
    Device *device = model->device;
    size_t hidden = (size_t)model->config->hidden;
    backward->tokens = tokens;
    backward->table_is_new = true;
    device->ops->fill(device, backward->d_x, 0, (size_t)own_rows(model, rows).count * hidden * sizeof(float));
    // For the rows that no chunk holds.
    device->ops->fill(device, backward->sums.partial, 0, (size_t)rows * hidden * dtype_size(device->operand));
}

void backward_head(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                   int32_t count) {
    Device *device = model->device;
    Linear linear = model_head(model);
    const void *d_logits = backward->d_logits;
    GemmOutput d_weight = as_wide(backward->d_table, backward->table_is_new ? NULL : backward->d_table);
    if (!model->adapters)
        linear_weight_gradient(device, model_padded_head(model), d_weight, d_logits, head->hidden, count);
    backward->table_is_new = false;
    subtree_input_gradient(model, linear, backward->d_chunk, 1, d_logits, count);
    device->ops->scatter(device, backward->sums.partial, backward->d_chunk, rows, count,
                         dtype_size(device->operand) * (size_t)linear.inputs);
}

void backward_values(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                     int32_t count, const float *slopes) {
    Device *device = model->device;
    int64_t stride = model_head(model).y_stride;
    device->ops->upload(device, head->values, slopes, (size_t)count * sizeof *slopes);
    device->ops->fill(device, backward->d_logits, 0, (size_t)(count * stride) * dtype_size(device->operand));
    BoxCopy column = {backward->d_logits, head->values, count, 1, stride, 1, device->operand, DTYPE_F32};
    device->ops->copy_boxes(device, &column, stride > 0); // only one shard has the column
    backward_head(model, backward, head, rows, count);
}

static void norm_backward(const Model *model, const Backward *backward, Norm norm, TreeSum d_out,
                          void *d_gain) {
    stream_norm_backward(
        model, (NormGradients){d_out, backward->d_x, backward->d_x_operand, backward->d_gains}, norm, d_gain);
}

static int64_t embedding_size(const Model *model) {
    return (int64_t)model_vocabulary(model, model_shard(model)).count * model->config->hidden;
}

static void last_block(const Model *model, const Backward *backward, Norm norm, const Shards *gradient) {
    Device *device = model->device;
    int32_t block = model->config->layers + 1;
    int64_t head_size = (int64_t)model_head(model).outputs * model->config->hidden;
    if (backward->table_is_new && !model->adapters) // a slice of a prompt has no chunk
        device->ops->fill(device, backward->d_table, 0,
                          sizeof(float) * (size_t)LARGER(head_size, embedding_size(model)));
    Reduction d_hidden = {model, backward->sums, norm.rows, norm.width, .parts = 1};
    reduction_start(&d_hidden);
    norm_backward(model, backward, norm, reduction_finish(&d_hidden),
                  model->adapters ? backward->unwanted : shards_find(gradient, block, PARAM_FINAL_NORM));
    // A tied head's gradient stays in d_table, where the embedding's joins it.
    if (model->config->tied || model->adapters)
        return;
    device->ops->narrow(device, shards_find(gradient, block, PARAM_HEAD), backward->d_table, head_size);
    device->ops->fill(device, backward->d_table, 0, sizeof(float) * (size_t)embedding_size(model));
}

static void layer_block(const Backward *backward, const Activations *activations, const Batch *batch,
                        int32_t layer, const Shards *gradient) {
    if (layer < activations->retention.recomputed)
        layer_recompute(activations, batch, layer);
    SublayerGradients gradients = {
        backward->d_x_operand, {gradient, backward->d_low_rank}, backward->unwanted};
    for (int32_t i = SUBLAYERS - 1; i >= 0; i--) {
        const Sublayer *sublayer = &activations->sublayers[layer * SUBLAYERS + i];
        TreeSum d_normed = sublayer->type->backward(sublayer, &gradients, batch);
        norm_backward(sublayer->model, backward, sublayer_norm(sublayer, batch->rows), d_normed,
                      sublayer_gradient(sublayer, &gradients, SUBLAYER_NORM));
    }
}

// The rows are sorted only now, while a GPU still has the layers to work through.
static void embedding_block(const Model *model, const Backward *backward, int32_t rows,
                            const Shards *gradient) {
    Device *device = model->device;
    TokenRows index = sort_rows_by_token(device, backward->sorted,
                                         model_vocabulary(model, model_shard(model)), backward->tokens, rows);
    device->ops->embed_backward(device, backward->d_table, backward->d_x_operand, index,
                                model->config->hidden);
    device->ops->narrow(device, shards_find(gradient, 0, PARAM_EMBEDDING), backward->d_table,
                        embedding_size(model));
}

void backward_block(const Model *model, const Backward *backward, const Activations *activations,
                    const Batch *batch, int32_t block, const Shards *gradient) {
    if (block > model->config->layers)
        last_block(model, backward, final_norm(model, activations, batch->rows), gradient);
    else if (block > 0)
        layer_block(backward, activations, batch, block - 1, gradient);
    else if (!model->adapters)
        embedding_block(model, backward, batch->rows, gradient);
}
