// A sublayer adds f(norm(x)) to the residual stream x. A model is an embedding, a list of sublayers and a
// head. Each type of sublayer is one file in sublayers/. Outside it, only attention's shape (model.c, rope.c)
// and the names of LoRA's targets are known.
#pragma once

#include "model/config_reader.h"
#include "model/projection.h"
#include "model/slices.h"

enum { MAX_SUBLAYER_PARAMS = 15, MAX_PROJECTIONS = 2 };

typedef struct SublayerType SublayerType;

// One sublayer of one pass: where its values lie on the device.
typedef struct {
    const SublayerType *type;
    const Model *model;
    int32_t layer;
    int32_t first_kind;              // of its tensors; its norm's is the one before
    float *x, *y;                    // [own rows, hidden] the stream as it enters and leaves; they may be one
    void *normed;                    // operand [rows, hidden]
    KvCache kv;                      // what it keeps of earlier tokens, if anything
    void *buffers;                   // its type's own struct
    void *low_rank[MAX_PROJECTIONS]; // see Projection
    ProjectionScratch scratch;
    const Slices *slices; // see Retention
} Sublayer;

// What to place. The rest of `buffers` is a copy of the last sublayer of this type, and so shares its memory.
typedef struct {
    int64_t rows, kv_slots;
    bool transient; // values that only the forward pass reads
    bool saved;     // values that backward reads too
    bool kv;
    bool kv_gradients; // that pass from slice to slice
} BufferNeeds;

typedef struct {
    const void *d_y; // operand [rows, hidden]
    ProjectionGradients projections;
    void *unwanted; // operand: where kernels put the gradients of frozen gains and biases
} SublayerGradients;

// What a shard of a sublayer does for one token, for the planner.
typedef struct {
    double weights;            // that it multiplies by,
    double matrices;           // and their tensors
    double kernels;            // with its norm
    double streamed;           // operands that its other kernels read and write
    double gated;              // outputs of an activation that a GPU computes in a GEMM's epilogue
    double cached;             // operands that it keeps
    double scores, pair_flops; // for each earlier token
} SublayerCost;

typedef struct {
    int32_t param; // the first tensor of a fused matrix
    EpilogueKind forward, backward;
} ProjectionSpec;

struct SublayerType {
    void (*read_config)(ConfigReader *reader, ModelConfig *config, const json_t *json);
    bool (*check_tp)(const ModelConfig *config, int32_t tp, Error *error);
    bool (*check_gpu)(const ModelConfig *config, Error *error);
    SublayerCost (*cost)(const ModelConfig *config, int32_t tp);

    int32_t param_count;
    ParamSpec (*describe)(const ModelConfig *config, int32_t param);
    int32_t projection_count;
    ProjectionSpec projections[MAX_PROJECTIONS];

    size_t buffers_size;
    void (*allocate)(Sublayer *self, BufferNeeds needs, Arena *arena);
    // Memory that backward works in. All sublayers get the same.
    void (*allocate_gradients)(Sublayer *self, int64_t rows, Arena *arena);

    // From `normed` to the sum that the next norm writes to y. With no y, only the saved values are wanted.
    TreeSum (*forward)(const Sublayer *self, const Batch *batch, bool saves);
    // Returns the gradient of `normed`.
    TreeSum (*backward)(const Sublayer *self, const SublayerGradients *gradients, const Batch *batch);
};

// Below, `param` and `projection` count within the sublayer's type. A tensor that the model lacks is NULL.
static inline const void *sublayer_weight(const Sublayer *self, int32_t param) {
    return shards_find(self->model->weights, 1 + self->layer, self->first_kind + param);
}

// Of a tensor that is no matrix.
static inline void *sublayer_gradient(const Sublayer *self, const SublayerGradients *gradients,
                                      int32_t param) {
    return self->model->adapters
               ? gradients->unwanted
               : shards_find(gradients->projections.trained, 1 + self->layer, self->first_kind + param);
}

static inline Projection sublayer_projection(const Sublayer *self, int32_t projection) {
    Projection found = projection_of(self->model, 1 + self->layer,
                                     self->first_kind + self->type->projections[projection].param);
    found.scratch = self->scratch;
    found.low_rank = self->low_rank[projection];
    return found;
}

enum { SUBLAYER_NORM = -1 }; // as a `param`

static inline Norm sublayer_norm(const Sublayer *self, int32_t rows) {
    const ModelConfig *config = self->model->config;
    return (Norm){rows, config->hidden, config->norm_epsilon, self->x, sublayer_weight(self, SUBLAYER_NORM)};
}
