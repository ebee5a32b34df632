#include "model/model.h"

#include "base/memory.h"
#include "model/rope.h"

float *angles_allocate(const ModelConfig *config, int32_t positions, Arena *arena) {
    return TAKE(arena, float, (int64_t)positions * config->head_dim);
}

void angles_upload(const Model *model, int32_t positions) {
    size_t count = (size_t)positions * (size_t)model->config->head_dim;
    float *host = NEW(float, count);
    rope_angles(host, model->config, positions);
    model->device->ops->upload(model->device, model->angles, host, count * sizeof *host);
    free(host);
}

HeadShape model_heads(const Model *model) {
    const ModelConfig *config = model->config;
    int32_t shards = model_shards(model);
    return (HeadShape){config->heads / shards, LARGER(config->kv_heads / shards, 1), config->head_dim};
}

static Span rows_of(const Model *model, int32_t param, int32_t shard) {
    Box box = mesh_box(model->weights->mesh, shard, &model->weights->table->params[param]);
    return (Span){(int32_t)box.row, (int32_t)box.rows};
}

Span model_vocabulary(const Model *model, int32_t shard) {
    return rows_of(model, param_find(model->weights->table, 0, PARAM_EMBEDDING), shard);
}

Span model_outputs(const Model *model, int32_t shard) {
    return rows_of(model, model_head(model).param, shard);
}

Linear model_linear(const Model *model, int32_t block, int32_t kind) {
    const Shards *weights = model->weights;
    int32_t first = param_find(weights->table, block, kind);
    Linear linear = {weights->data[first], .inputs = (int32_t)shards_box(weights, first).cols, .param = first,
                     .fused = param_run(weights->table, first)};
    for (int32_t i = 0; i < linear.fused; i++)
        linear.outputs += (int32_t)shards_box(weights, first + i).rows;
    linear.x_stride = linear.weight_stride = linear.inputs;
    linear.y_stride = linear.outputs;
    return linear;
}

Linear model_head(const Model *model) {
    const ModelConfig *config = model->config;
    Linear head = config->tied ? model_linear(model, 0, PARAM_EMBEDDING)
                               : model_linear(model, config->layers + 1, PARAM_HEAD);
    head.y_stride = ROUND_UP(head.outputs, VOCAB_BLOCK);
    return head;
}

Linear model_padded_head(const Model *model) {
    Linear head = model_head(model);
    head.outputs = ROUND_UP(head.outputs, HEAD_ROW_MULTIPLE);
    return head;
}

static void multiply(Device *device, Matmul matmul, GemmOutput out) {
    matmul.out = out.data;
    matmul.wide = out.wide;
    matmul.addend = out.addend;
    matmul.leaves = out.leaves;
    matmul.parts = out.parts;
    matmul_with_epilogue(device, &matmul, &out.epilogue);
}

void linear_forward(Device *device, Linear linear, GemmOutput y, const void *x, int32_t rows) {
    Matmul matmul = {MATMUL_FORWARD,
                     rows,
                     linear.outputs,
                     linear.inputs,
                     x,
                     linear.weight,
                     .a_stride = linear.x_stride,
                     .b_stride = linear.weight_stride,
                     .out_stride = linear.y_stride,
                     .b_is_settled = true};
    multiply(device, matmul, y);
}

void linear_input_gradient(Device *device, Linear linear, GemmOutput d_x, const void *d_y, int32_t rows) {
    Matmul matmul = {MATMUL_INPUT_GRADIENT,
                     rows,
                     linear.inputs,
                     linear.outputs,
                     d_y,
                     linear.weight,
                     .a_stride = linear.y_stride,
                     .b_stride = linear.weight_stride,
                     .out_stride = linear.x_stride};
    multiply(device, matmul, d_x);
}

void linear_weight_gradient(Device *device, Linear linear, GemmOutput d_weight, const void *d_y,
                            const void *x, int32_t rows) {
    Matmul matmul = {MATMUL_WEIGHT_GRADIENT,
                     linear.outputs,
                     linear.inputs,
                     rows,
                     d_y,
                     x,
                     .a_stride = linear.y_stride,
                     .b_stride = linear.x_stride,
                     .out_stride = linear.weight_stride};
    multiply(device, matmul, d_weight);
}
