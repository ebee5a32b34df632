#include "model/model.h"

#include "base/memory.h"

float *angles_place(const ModelConfig *config, int32_t positions, Arena *arena) {
    return TAKE(arena, float, (int64_t)positions * config->head_dim);
}

void angles_upload(const Model *model, int32_t positions) {
    size_t count = (size_t)positions * (size_t)model->config->head_dim;
    float *host = NEW(float, count);
    rope_angles(host, model->config, positions);
    model->device->ops->upload(model->device, model->angles, host, count * sizeof *host);
    free(host);
}

Linear model_linear(const Model *model, int32_t layer, ParamKind kind) {
    const Shards *weights = model->weights;
    int32_t first = param_find(weights->table, 1 + layer, kind);
    int32_t fused = kind == PARAM_Q ? 3 : kind == PARAM_GATE ? 2 : 1;
    Linear linear = {weights->data[first], .inputs = (int32_t)shards_box(weights, first).cols};
    for (int32_t i = 0; i < fused; i++)
        linear.outputs += (int32_t)shards_box(weights, first + i).rows;
    linear.y_stride = linear.outputs;
    return linear;
}

Linear model_head(const Model *model) {
    const ModelConfig *config = model->config;
    const void *weight = config->tied ? shards_find(model->weights, 0, PARAM_EMBEDDING)
                                      : shards_find(model->weights, config->layers + 1, PARAM_HEAD);
    return (Linear){weight, config->vocab, config->hidden, ROUND_UP(config->vocab, VOCAB_BLOCK)};
}

static void multiply(Device *device, Matmul matmul, Product out) {
    matmul.out = out.data;
    matmul.wide = out.wide;
    matmul.addend = out.addend;
    device->ops->matmul(device, &matmul);
}

void linear_forward(Device *device, Linear linear, Product y, const void *x, int32_t rows) {
    Matmul matmul = {MATMUL_FORWARD,
                     rows,
                     linear.outputs,
                     linear.inputs,
                     x,
                     linear.weight,
                     .a_stride = linear.inputs,
                     .b_stride = linear.inputs,
                     .out_stride = linear.y_stride};
    multiply(device, matmul, y);
}

void linear_input_gradient(Device *device, Linear linear, Product d_x, const void *d_y, int32_t rows) {
    Matmul matmul = {MATMUL_INPUT_GRADIENT,
                     rows,
                     linear.inputs,
                     linear.outputs,
                     d_y,
                     linear.weight,
                     .a_stride = linear.y_stride,
                     .b_stride = linear.inputs,
                     .out_stride = linear.inputs};
    multiply(device, matmul, d_x);
}

void linear_weight_gradient(Device *device, Linear linear, Product d_weight, const void *d_y, const void *x,
                            int32_t rows) {
    Matmul matmul = {MATMUL_WEIGHT_GRADIENT,
                     linear.outputs,
                     linear.inputs,
                     rows,
                     d_y,
                     x,
                     .a_stride = linear.y_stride,
                     .b_stride = linear.inputs,
                     .out_stride = linear.inputs};
    multiply(device, matmul, d_weight);
}

bool model_is_batch_invariant(const Model *model, int32_t rows) {
    const struct {
        Linear linear;
        bool wide;
    } products[] = {{model_linear(model, 0, PARAM_Q), false},
                    {model_linear(model, 0, PARAM_O), true},
                    {model_linear(model, 0, PARAM_GATE), false},
                    {model_linear(model, 0, PARAM_DOWN), true},
                    {model_head(model), true}};
    Device *device = model->device;
    for (size_t i = 0; i < LENGTH(products); i++) {
        Linear linear = products[i].linear;
        if (!device->ops->matmul_is_invariant(device, rows, linear.outputs, linear.inputs, products[i].wide))
            return false;
    }
    return true;
}
