// A transformer with its weights on a device, and the three GEMMs of a linear layer.
#pragma once

#include "comm/group.h"
#include "model/fetched.h"

typedef struct {
    Device *device;
    const ModelConfig *config;
    const Shards *weights;   // operand
    float *angles;           // on the device, as rope_angles makes them, for every position of the job
    int32_t leaves;          // of each sum that tensor parallelism may cut: model_leaves
    Group *peers;            // the shards of this replica, in order; it may be NULL where there is one
    const Shards *adapters;  // operand, in the weights' layout, or NULL; with them the weights are frozen
    FetchedWeights *fetched; // NULL, or what brings the weights to the device
    Group *team;             // NULL, or the replicas that train on a long micro-batch together: see slices.h
} Model;

// The tensors that training changes.
static inline const Shards *model_trained(const Model *model) {
    return model->adapters ? model->adapters : model->weights;
}

static inline int32_t model_shards(const Model *model) {
    return model->weights->mesh.tp;
}

static inline int32_t model_shard(const Model *model) {
    return mesh_coordinate(model->weights->mesh, model->weights->member, AXIS_TP);
}

float *angles_allocate(const ModelConfig *config, int32_t positions, Arena *arena);
void angles_upload(const Model *model, int32_t positions);

// This shard's attention heads.
HeadShape model_heads(const Model *model);
// The tokens whose embeddings a shard holds.
Span model_vocabulary(const Model *model, int32_t shard);
// Its outputs of the head: the same tokens, unless that is a value head.
Span model_outputs(const Model *model, int32_t shard);

static inline const void *operand_at(const Device *device, const void *operands, int64_t index) {
    return (const char *)operands + (size_t)index * dtype_size(device->operand);
}

// Memory for `count` operands.
static inline void *take_operands(Arena *arena, const Model *model, int64_t count) {
    return arena_take(arena, (size_t)count * dtype_size(model->device->operand));
}

// y = x · weightᵀ, with this shard's part of the weight.
typedef struct {
    const void *weight; // operand [outputs, inputs]
    int32_t outputs, inputs;
    int64_t x_stride, weight_stride;
    int64_t y_stride;     // the head's is whole blocks
    int32_t param, fused; // the tensors that make up the weight
} Linear;

// Of the fused matrix that starts with a block's tensor of this kind.
Linear model_linear(const Model *model, int32_t block, int32_t kind);
Linear model_head(const Model *model);
// With the spare rows, which hold anything: for GEMMs whose results for them are not used.
Linear model_padded_head(const Model *model);

// Where a GEMM's result goes: see Matmul.
typedef struct {
    void *data;
    bool wide;
    const float *addend;
    Epilogue epilogue;
    const Leaves *leaves;
    int32_t parts;
} GemmOutput;

static inline GemmOutput as_operand(void *data) {
    return (GemmOutput){data, false, NULL};
}

static inline GemmOutput as_wide(float *data, const float *addend) {
    return (GemmOutput){data, true, addend};
}

static inline GemmOutput with_epilogue(GemmOutput output, Epilogue epilogue) {
    output.epilogue = epilogue;
    return output;
}

// x, and d_y, are operand [rows, ...]. Weights are settled by a forward pass's upload, or by fetched_await.
void linear_forward(Device *device, Linear linear, GemmOutput y, const void *x, int32_t rows);
void linear_input_gradient(Device *device, Linear linear, GemmOutput d_x, const void *d_y, int32_t rows);
void linear_weight_gradient(Device *device, Linear linear, GemmOutput d_weight, const void *d_y,
                            const void *x, int32_t rows);
