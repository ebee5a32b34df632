// A transformer with its weights on a device, and the three matrix products of a linear layer.
#pragma once

#include "model/shards.h"

typedef struct {
    Device *device;
    const ModelConfig *config;
    const Shards *weights; // operand
    float *angles;         // on the device, as rope_angles makes them, for every position of the job
} Model;

float *angles_place(const ModelConfig *config, int32_t positions, Arena *arena);
void angles_upload(const Model *model, int32_t positions);

static inline HeadShape model_heads(const Model *model) {
    return (HeadShape){model->config->heads, model->config->kv_heads, model->config->head_dim};
}

// Memory for `count` operands.
static inline void *take_operands(Arena *arena, const Model *model, int64_t count) {
    return arena_take(arena, (size_t)count * dtype_size(model->device->operand));
}

// y = x · weightᵀ.
typedef struct {
    const void *weight; // operand [outputs, inputs]
    int32_t outputs, inputs;
    int64_t y_stride;
} Linear;

// The four products of a layer, named by their first tensor: PARAM_Q, PARAM_O, PARAM_GATE, PARAM_DOWN.
Linear model_linear(const Model *model, int32_t layer, ParamKind kind);
Linear model_head(const Model *model);

// Where a product goes: see Matmul.
typedef struct {
    void *data;
    bool wide;
    const float *addend;
} Product;

static inline Product as_operand(void *data) {
    return (Product){data, false, NULL};
}

static inline Product as_wide(float *data, const float *addend) {
    return (Product){data, true, addend};
}

// x, and d_y, are operand [rows, ...].
void linear_forward(Device *device, Linear linear, Product y, const void *x, int32_t rows);
void linear_input_gradient(Device *device, Linear linear, Product d_x, const void *d_y, int32_t rows);
void linear_weight_gradient(Device *device, Linear linear, Product d_weight, const void *d_y, const void *x,
                            int32_t rows);

// Whether every product of the forward pass gives a row the same bits in any batch up to `rows`.
bool model_is_batch_invariant(const Model *model, int32_t rows);
