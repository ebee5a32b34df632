// The gated MLP: down(silu(gate(x)) × up(x)).
#include "model/sublayers/types.h"

#include <string.h>

enum { GATE, UP, DOWN, PARAMS };
enum { GATE_UP_PROJECTION, DOWN_PROJECTION, PROJECTIONS };

// Its width is cut at multiples of 16 bytes of bf16, or if it can be, of the panels of Hopper's GEMM.
enum { UNIT = 8, PANEL = 64 };

typedef struct {
    void *gate_up, *d_gate_up; // operand [rows, 2, ffn]
    void *gated, *d_gated;     // operand [rows, ffn]
} Buffers;

static void read_config(ConfigReader *reader, ModelConfig *config, const json_t *json) {
    config->ffn = config_size(reader, json, "intermediate_size", 11008, MAX_WIDTH);
    const char *activation = config_text(reader, json, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        REFUSE(reader, "hidden_act is %s; only silu is supported", activation);
    if (config_flag(reader, json, "mlp_bias", false))
        REFUSE(reader, "mlp_bias is not supported");
}

static bool check_tp(const ModelConfig *config, int32_t tp, Error *error) {
    return CEIL_DIV(config->ffn, UNIT) >= tp ||
           error_set(
               error,
               "but the model's intermediate_size of %d has too few runs of %d for each shard to get one",
               config->ffn, UNIT);
}

static bool check_gpu(const ModelConfig *config, Error *error) {
    return config->ffn % UNIT == 0 ||
           error_set(error, "on a GPU, intermediate_size must be a multiple of %d, and this model's is %d",
                     UNIT, config->ffn);
}

static SublayerCost cost(const ModelConfig *config, int32_t tp) {
    double width = (double)config->ffn / tp;
    return (SublayerCost){.weights = 3 * width * config->hidden, .matrices = 3, .kernels = 4, .gated = width};
}

static ParamSpec describe(const ModelConfig *c, int32_t param) {
    int64_t unit = c->ffn % PANEL == 0 && c->ffn / PANEL >= MAX_LEAVES ? PANEL : UNIT;
    const ParamSpec specs[PARAMS] = {
        [GATE] = {"mlp.gate_proj.weight", c->ffn, c->hidden, unit, COLUMN_PARALLEL},
        [UP] = {"mlp.up_proj.weight", c->ffn, c->hidden, unit, COLUMN_PARALLEL, .is_fused = true},
        [DOWN] = {"mlp.down_proj.weight", c->hidden, c->ffn, unit, ROW_PARALLEL},
    };
    return specs[param];
}

static int64_t own_width(const Sublayer *self) {
    return sublayer_projection(self, DOWN_PROJECTION).weight.inputs;
}

static void allocate(Sublayer *self, BufferNeeds needs, Arena *arena) {
    Buffers *buffers = self->buffers;
    if (!needs.saved)
        return;
    buffers->gate_up = take_operands(arena, self->model, needs.rows * 2 * own_width(self));
    buffers->gated = take_operands(arena, self->model, needs.rows * own_width(self));
}

static void allocate_gradients(Sublayer *self, int64_t rows, Arena *arena) {
    Buffers *buffers = self->buffers;
    buffers->d_gate_up = take_operands(arena, self->model, rows * 2 * own_width(self));
    buffers->d_gated = take_operands(arena, self->model, rows * own_width(self));
}

static TreeSum forward(const Sublayer *self, const Batch *batch, bool saves) {
    const Buffers *buffers = self->buffers;
    Projection gate_up = sublayer_projection(self, GATE_UP_PROJECTION),
               down = sublayer_projection(self, DOWN_PROJECTION);
    Epilogue swiglu = {EPILOGUE_SWIGLU, .is_last_reader = !saves, .out = buffers->gated};
    column_parallel_forward(&gate_up, buffers->gate_up, swiglu, self->normed, batch->rows);
    return row_parallel_forward(&down, self->y, self->x, buffers->gated, batch->rows);
}

static TreeSum backward(const Sublayer *self, const SublayerGradients *gradients, const Batch *batch) {
    const Buffers *buffers = self->buffers;
    Projection gate_up = sublayer_projection(self, GATE_UP_PROJECTION),
               down = sublayer_projection(self, DOWN_PROJECTION);
    Epilogue swiglu = {EPILOGUE_SWIGLU_BACKWARD, .is_last_reader = true, buffers->d_gate_up,
                       buffers->gate_up};
    row_parallel_backward(&down, gradients->projections, buffers->d_gated, swiglu, gradients->d_y,
                          buffers->gated, batch->rows);
    return column_parallel_backward(&gate_up, gradients->projections, buffers->d_gate_up, self->normed,
                                    batch->rows);
}

const SublayerType mlp_sublayer = {
    .read_config = read_config,
    .check_tp = check_tp,
    .check_gpu = check_gpu,
    .cost = cost,
    .param_count = PARAMS,
    .describe = describe,
    .projection_count = PROJECTIONS,
    .projections = {{GATE, .forward = EPILOGUE_SWIGLU}, {DOWN, .backward = EPILOGUE_SWIGLU_BACKWARD}},
    .buffers_size = sizeof(Buffers),
    .allocate = allocate,
    .allocate_gradients = allocate_gradients,
    .forward = forward,
    .backward = backward,
};
