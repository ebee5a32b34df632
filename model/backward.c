#include "model/backward.h"

Backward backward_place(const Model *model, const Activations *activations, const Head *head, Arena *arena) {
    int32_t rows = activations->limits.rows;
    const ModelConfig *config = model->config;
    int64_t stream = (int64_t)rows * config->hidden, heads = (int64_t)rows * model_heads(model).heads;
    int64_t queries = heads * config->head_dim,
            ffn = (int64_t)rows * model_linear(model, 0, PARAM_DOWN).inputs;
    Backward backward = {.d_logits = head->logits, .sums = activations->sums};
    if (model->device->operand != DTYPE_F32)
        backward.d_logits = take_operands(arena, model, head->capacity * model_head(model).y_stride);
    backward.d_chunk = TAKE(arena, float, (int64_t)head->capacity * config->hidden);
    int64_t table_rows = ROUND_UP(model_vocabulary(model, model_shard(model)).count, HEAD_ROW_MULTIPLE);
    if (!model->adapters)
        backward.d_table =
            TAKE(arena, float, LARGER(table_rows, model_padded_head(model).outputs) * config->hidden);
    backward.d_x = TAKE(arena, float, stream);
    backward.d_x_operand = take_operands(arena, model, stream);
    backward.d_normed = TAKE(arena, float, stream);
    backward.d_gated = take_operands(arena, model, ffn);
    backward.d_gate_up = take_operands(arena, model, 2 * ffn);
    backward.attention.d_out = backward.d_attended = take_operands(arena, model, queries);
    backward.attention.d_q = TAKE(arena, float, queries);
    backward.attention.d_kv = TAKE(arena, float, 2 * queries);
    backward.attention.scratch = TAKE(arena, float, heads);
    int64_t qkv = model_linear(model, 0, PARAM_Q).outputs;
    backward.d_qkv = take_operands(arena, model, rows * qkv);
    backward.d_reduced = take_operands(arena, model, rows * adapter_widths(model).reduced);
    if (model->adapters)
        backward.unwanted = take_operands(arena, model, LARGER(qkv, config->hidden));
    backward.heads = head_gradients_place(model, rows, arena);
    backward.sorted = TAKE(arena, int32_t, 3 * (int64_t)rows + 1);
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
    size_t bytes = sizeof(float) * (size_t)rows * (size_t)model->config->hidden;
    backward->tokens = tokens;
    backward->table_is_new = true;
    device->ops->fill(device, backward->d_x, 0, bytes);
    device->ops->fill(device, backward->d_normed, 0, bytes); // for the rows that no chunk holds
}

void backward_head(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                   int32_t count) {
    Device *device = model->device;
    Linear linear = model_head(model);
    const void *d_logits =
        operand_at(device, backward->d_logits, model_outputs(model, model_shard(model)).first);
    Product d_weight = as_wide(backward->d_table, backward->table_is_new ? NULL : backward->d_table);
    if (!model->adapters)
        linear_weight_gradient(device, model_padded_head(model), d_weight, d_logits, head->hidden, count);
    backward->table_is_new = false;
    parallel_input_gradient(model, backward->sums, linear, backward->d_chunk, d_logits, count);
    device->ops->scatter(device, backward->d_normed, backward->d_chunk, rows, count,
                         sizeof(float) * (size_t)linear.inputs);
}

void backward_values(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                     int32_t count, const float *slopes) {
    Device *device = model->device;
    int64_t stride = model_head(model).y_stride;
    device->ops->upload(device, head->values, slopes, (size_t)count * sizeof *slopes);
    device->ops->fill(device, backward->d_logits, 0, (size_t)(count * stride) * dtype_size(device->operand));
    BoxCopy column = {backward->d_logits, head->values, count, 1, stride, 1, device->operand, DTYPE_F32};
    device->ops->copy_boxes(device, &column, 1);
    backward_head(model, backward, head, rows, count);
}

// One block's place to write gradients, and the stream's gradient as it goes down.
typedef struct {
    const Model *model;
    Device *device;
    const Backward *backward;
    const Shards *gradient;
    int32_t block, rows;
} Pass;

static void *gradient_of(const Pass *pass, ParamKind kind) {
    return pass->model->adapters ? pass->backward->unwanted : shards_find(pass->gradient, pass->block, kind);
}

static void through_rope(const Pass *pass, const Rope *rope, const Batch *batch) {
    const Backward *b = pass->backward;
    RopeGradients gradients = {b->attention.d_q, b->attention.d_kv, b->d_qkv,
                               gradient_of(pass, PARAM_Q_BIAS)};
    head_gradients_join_kv(pass->model, b->heads, b->attention.d_kv, pass->rows);
    if (rope->q_gain)
        head_gradients_aim_gains(pass->model, b->heads, &gradients);
    pass->device->ops->rope_backward(pass->device, &gradients, rope, batch);
    if (rope->q_gain && !pass->model->adapters)
        head_gradients_join_gains(pass->model, b->heads, b->sums, gradient_of(pass, PARAM_Q_NORM),
                                  gradient_of(pass, PARAM_K_NORM));
}

static void through_norm(const Pass *pass, const Norm *norm, ParamKind gain) {
    const Backward *b = pass->backward;
    pass->device->ops->norm_backward(pass->device, b->d_x, b->d_x_operand, gradient_of(pass, gain),
                                     b->d_normed, norm);
}

static void through_layer(const Pass *pass, const LayerSteps *steps, const LayerActivations *values,
                          const Batch *batch) {
    Device *device = pass->device;
    const Backward *b = pass->backward;
    ProjectionGradients gradients = {pass->gradient, b->d_reduced};
    int32_t rows = pass->rows;
    Sequel swiglu = {THEN_SWIGLU_BACKWARD, .is_last_reader = true, b->d_gate_up, values->gate_up};
    projection_join_backward(&steps->down, gradients, b->d_gated, swiglu, b->d_x_operand, values->gated,
                             rows);
    projection_split_backward(&steps->gate_up, gradients, b->d_normed, b->d_gate_up, values->ffn_normed,
                              rows);
    through_norm(pass, &steps->ffn_norm, PARAM_FFN_NORM);

    projection_join_backward(&steps->out, gradients, b->d_attended, (Sequel){0}, b->d_x_operand,
                             values->attended, rows);
    device->ops->attention_backward(device, &b->attention, &steps->attention, batch);
    through_rope(pass, &steps->rope, batch);
    projection_split_backward(&steps->qkv, gradients, b->d_normed, b->d_qkv, values->normed, rows);
    through_norm(pass, &steps->attention_norm, PARAM_ATTENTION_NORM);
}

void backward_block(const Model *model, const Backward *backward, const Activations *activations,
                    const Batch *batch, int32_t block, const Shards *gradient) {
    Device *device = model->device;
    const ModelConfig *config = model->config;
    Pass pass = {model, device, backward, gradient, block, batch->rows};
    int64_t table_size = (int64_t)model_vocabulary(model, model_shard(model)).count * config->hidden;
    if (block > config->layers) {
        REQUIRE(!backward->table_is_new);
        Norm norm = final_norm(model, activations, batch->rows);
        through_norm(&pass, &norm, PARAM_FINAL_NORM);
        // A tied head's gradient stays in d_table, where the embedding's joins it.
        if (!config->tied && !model->adapters) {
            device->ops->narrow(device, gradient_of(&pass, PARAM_HEAD), backward->d_table,
                                (int64_t)model_head(model).outputs * config->hidden);
            device->ops->fill(device, backward->d_table, 0, sizeof(float) * (size_t)table_size);
        }
    } else if (block > 0) {
        const LayerActivations *values = &activations->layers[block - 1];
        LayerSteps steps = layer_steps(model, activations, block - 1, batch->rows);
        if (block - 1 < activations->retention.recomputed)
            layer_forward_inner(model, &steps, values, batch);
        through_layer(&pass, &steps, values, batch);
    } else if (!model->adapters) {
        // Sorted only now, while a GPU still has the layers to work through.
        TokenRows index =
            sort_rows_by_token(device, backward->sorted, model_vocabulary(model, model_shard(model)),
                               backward->tokens, batch->rows);
        device->ops->embed_backward(device, backward->d_table, backward->d_x, index, config->hidden);
        device->ops->narrow(device, gradient_of(&pass, PARAM_EMBEDDING), backward->d_table, table_size);
    }
}
