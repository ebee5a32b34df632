// Causal grouped-query attention with rotary positions.
#include "model/rope.h"
#include "model/sublayers/gqa_reduce.h"
#include "model/sublayers/kv_exchange.h"
#include "model/sublayers/types.h"

#include <string.h>

enum { Q, K, V, Q_BIAS, K_BIAS, V_BIAS, Q_NORM, K_NORM, O, PARAMS };
enum { QKV_PROJECTION, OUT_PROJECTION, PROJECTIONS };
enum { MAX_HEADS = 1 << 10, MAX_HEAD_DIM = 1 << 10 };

typedef struct {
    void *qkv, *d_qkv;           // operand [rows, heads + 2 kv_heads, head_dim]
    void *q;                     // operand [rows, heads, head_dim]
    void *attended, *d_attended; // likewise
    float *log_sum;              // [rows, heads]
    AttentionGradients gradients;
    KvGradients between_slices;
    GqaReduce gqa;
} Buffers;

static void refuse_windows(ConfigReader *reader, const ModelConfig *config, const json_t *json) {
    const json_t *types = config_lookup(json, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (!type || strcmp(type, "full_attention") != 0)
            REFUSE(reader, "layer_types holds %s; only full_attention is supported", type ? type : "no name");
    }
    if (!types && config_flag(reader, json, "use_sliding_window", false) &&
        !json_is_null(json_object_get(json, "sliding_window")) &&
        (memchr(config->skips_rope, true, MAX_LAYERS) ||
         config_number(reader, json, "max_window_layers", 28) < config->layers))
        REFUSE(reader, "use_sliding_window is set; sliding-window attention is not supported");
}

// Only a family with a default interval has layers without positions.
static void read_nope_layers(ConfigReader *reader, ModelConfig *c, const json_t *json) {
    if (config_default(reader, "no_rope_layer_interval", 0) == 0)
        return;
    int32_t interval = config_size(reader, json, "no_rope_layer_interval", 1, MAX_LAYERS);
    const json_t *rotates = config_lookup(json, "no_rope_layers");
    for (int32_t layer = 0; layer < c->layers; layer++) {
        const json_t *item = json_array_get(rotates, (size_t)layer);
        if (rotates && !json_is_integer(item))
            REFUSE(reader, "no_rope_layers must list a 0 or a 1 for each layer");
        c->skips_rope[layer] = rotates ? json_integer_value(item) == 0 : (layer + 1) % interval == 0;
    }
}

static void read_config(ConfigReader *reader, ModelConfig *c, const json_t *json) {
    c->heads = config_size(reader, json, "num_attention_heads", 32, MAX_HEADS);
    // Here a null differs from an absent key: it asks for as many as there are query heads.
    c->kv_heads = json_is_null(json_object_get(json, "num_key_value_heads"))
                      ? c->heads
                      : config_size(reader, json, "num_key_value_heads", c->heads, MAX_HEADS);
    c->head_dim = config_size(reader, json, "head_dim", c->hidden / c->heads, MAX_HEAD_DIM);
    if (c->head_dim < 2 || c->head_dim > MAX_HEAD_DIM || c->head_dim % 2)
        REFUSE(reader, "head_dim is %d, but must be even, from 2 to %d", c->head_dim, MAX_HEAD_DIM);
    if (c->heads % c->kv_heads)
        REFUSE(reader, "num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c->heads,
               c->kv_heads);
    if (!c->qkv_bias && config_flag(reader, json, "attention_bias", false))
        REFUSE(reader, "attention_bias is not supported in this family, where it includes an output bias");
    read_nope_layers(reader, c, json);
    if (c->may_slide)
        refuse_windows(reader, c, json);
    c->rope = rope_read(reader, json, c->max_positions);
}

static bool check_tp(const ModelConfig *config, int32_t tp, Error *error) {
    if (config->heads % tp != 0)
        return error_set(error, "which does not divide the model's %d heads", config->heads);
    return config->kv_heads % tp == 0 || tp % config->kv_heads == 0 ||
           error_set(error, "which is neither a divisor nor a multiple of the model's %d KV heads",
                     config->kv_heads);
}

static bool check_gpu(const ModelConfig *config, Error *error) {
    int32_t head = config->head_dim;
    return head == 16 || head == 32 || head == 64 || head == 128 ||
           error_set(error, "on a GPU, head_dim must be 16, 32, 64 or 128, and this model's is %d", head);
}

static SublayerCost cost(const ModelConfig *config, int32_t tp) {
    int32_t kv_heads = LARGER(config->kv_heads / tp, 1);
    double heads = (double)config->heads / tp, q = heads * config->head_dim,
           kv = 2.0 * kv_heads * config->head_dim;
    return (SublayerCost){.weights = (2 * q + kv) * config->hidden,
                          .matrices = 4,
                          .kernels = 5,
                          .streamed = 4 * q + 2 * kv,
                          .cached = kv,
                          .scores = heads,
                          .pair_flops = 4 * q};
}

static ParamSpec describe(const ModelConfig *c, int32_t param) {
    int64_t head = c->head_dim, q = c->heads * head, kv = c->kv_heads * head;
    int64_t biased = c->qkv_bias, normed = c->qk_norm;
    const ParamSpec specs[PARAMS] = {
        [Q] = {"self_attn.q_proj.weight", q, c->hidden, head, COLUMN_PARALLEL},
        [K] = {"self_attn.k_proj.weight", kv, c->hidden, head, COLUMN_PARALLEL},
        [V] = {"self_attn.v_proj.weight", kv, c->hidden, head, COLUMN_PARALLEL},
        [Q_BIAS] = {"self_attn.q_proj.bias", biased * q, 0, head, COLUMN_PARALLEL, INIT_ZEROS},
        [K_BIAS] = {"self_attn.k_proj.bias", biased * kv, 0, head, COLUMN_PARALLEL, INIT_ZEROS},
        [V_BIAS] = {"self_attn.v_proj.bias", biased * kv, 0, head, COLUMN_PARALLEL, INIT_ZEROS},
        [Q_NORM] = {"self_attn.q_norm.weight", normed * head, .init = INIT_ONES},
        [K_NORM] = {"self_attn.k_norm.weight", normed * head, .init = INIT_ONES},
        [O] = {"self_attn.o_proj.weight", c->hidden, q, head, ROW_PARALLEL},
    };
    ParamSpec spec = specs[param];
    spec.is_fused = spec.repeats_units = param == K || param == V || param == K_BIAS || param == V_BIAS;
    return spec;
}

static void allocate(Sublayer *self, BufferNeeds needs, Arena *arena) {
    const Model *model = self->model;
    Buffers *buffers = self->buffers;
    HeadShape shape = model_heads(model);
    int64_t heads = needs.rows * shape.heads, kv_width = 2 * (int64_t)shape.kv_heads * shape.head_dim;
    // Backward reads the raw projections only for the norm of queries and keys.
    if (model->config->qk_norm ? needs.saved : needs.transient)
        buffers->qkv = take_operands(arena, model, heads * shape.head_dim + needs.rows * kv_width);
    if (needs.saved) {
        buffers->q = take_operands(arena, model, heads * shape.head_dim);
        buffers->attended = take_operands(arena, model, heads * shape.head_dim);
        buffers->log_sum = TAKE(arena, float, heads);
    }
    if (needs.kv)
        self->kv = (KvCache){take_operands(arena, model, needs.kv_slots * kv_width), needs.kv_slots};
    if (needs.kv_gradients)
        buffers->between_slices.sums = kv_sums_allocate(model, self->slices, arena);
}

static void allocate_gradients(Sublayer *self, int64_t rows, Arena *arena) {
    const Model *model = self->model;
    Buffers *buffers = self->buffers;
    int64_t heads = rows * model_heads(model).heads, queries = heads * model->config->head_dim;
    buffers->gradients.d_out = buffers->d_attended = take_operands(arena, model, queries);
    buffers->gradients.d_q = TAKE(arena, float, queries);
    buffers->gradients.d_kv = TAKE(arena, float, LARGER(2 * queries, kv_gradient_size(model, self->slices)));
    buffers->gradients.scratch = TAKE(arena, float, heads);
    buffers->d_qkv =
        take_operands(arena, model, rows * sublayer_projection(self, QKV_PROJECTION).weight.outputs);
    buffers->between_slices.inbox = kv_inbox_allocate(model, self->slices, arena);
    buffers->gqa = gqa_reduce_allocate(model, rows, arena);
}

static Rope rope_of(const Sublayer *self) {
    const Model *model = self->model;
    return (Rope){.shape = model_heads(model),
                  .epsilon = model->config->norm_epsilon,
                  .qkv = ((const Buffers *)self->buffers)->qkv,
                  .bias = sublayer_weight(self, Q_BIAS),
                  .q_gain = sublayer_weight(self, Q_NORM),
                  .k_gain = sublayer_weight(self, K_NORM),
                  .angles = model->config->skips_rope[self->layer] ? NULL : model->angles};
}

static Attention attention_of(const Sublayer *self) {
    const Buffers *buffers = self->buffers;
    return (Attention){model_heads(self->model), buffers->q, self->kv, buffers->attended, buffers->log_sum};
}

static TreeSum forward(const Sublayer *self, const Batch *batch, bool saves) {
    (void)saves;
    Device *device = self->model->device;
    const Buffers *buffers = self->buffers;
    Projection qkv = sublayer_projection(self, QKV_PROJECTION),
               out = sublayer_projection(self, OUT_PROJECTION);
    Rope rope = rope_of(self);
    Attention attention = attention_of(self);

    column_parallel_forward(&qkv, buffers->qkv, (Epilogue){0}, self->normed, batch->rows);
    device->ops->rope(device, buffers->q, self->kv, &rope, batch);
    kv_exchange(self->model, self->slices, self->kv);
    device->ops->attention(device, &attention, batch);
    return row_parallel_forward(&out, self->y, self->x, buffers->attended, batch->rows);
}

static void rope_backward(const Sublayer *self, const SublayerGradients *to, const Batch *batch) {
    const Model *model = self->model;
    const Buffers *buffers = self->buffers;
    Rope rope = rope_of(self);
    float *d_kv = kv_gradient_exchange(model, self->slices, buffers->between_slices, buffers->gradients.d_kv);
    RopeGradients gradients = {buffers->gradients.d_q, d_kv, buffers->d_qkv,
                               sublayer_gradient(self, to, Q_BIAS)};
    gqa_reduce_kv(model, buffers->gqa, d_kv, batch);
    if (rope.q_gain)
        gqa_begin_gains(model, buffers->gqa, &gradients);
    model->device->ops->rope_backward(model->device, &gradients, &rope, batch);
    if (rope.q_gain && !model->adapters)
        gqa_reduce_gains(model, buffers->gqa, sublayer_gradient(self, to, Q_NORM),
                         sublayer_gradient(self, to, K_NORM));
}

static TreeSum backward(const Sublayer *self, const SublayerGradients *gradients, const Batch *batch) {
    Device *device = self->model->device;
    const Buffers *buffers = self->buffers;
    Projection qkv = sublayer_projection(self, QKV_PROJECTION),
               out = sublayer_projection(self, OUT_PROJECTION);
    Attention attention = attention_of(self);
    Batch summed = *batch;
    summed.summed_heads = slices_are_several(self->slices) ? kv_summed_heads(self->model) : 1;

    row_parallel_backward(&out, gradients->projections, buffers->d_attended, (Epilogue){0}, gradients->d_y,
                          buffers->attended, batch->rows);
    device->ops->attention_backward(device, &buffers->gradients, &attention, &summed);
    rope_backward(self, gradients, &summed);
    return column_parallel_backward(&qkv, gradients->projections, buffers->d_qkv, self->normed, batch->rows);
}

const SublayerType attention_sublayer = {
    .read_config = read_config,
    .check_tp = check_tp,
    .check_gpu = check_gpu,
    .cost = cost,
    .param_count = PARAMS,
    .describe = describe,
    .projection_count = PROJECTIONS,
    .projections = {{Q}, {O}},
    .buffers_size = sizeof(Buffers),
    .allocate = allocate,
    .allocate_gradients = allocate_gradients,
    .forward = forward,
    .backward = backward,
};
