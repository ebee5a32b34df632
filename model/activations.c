#include "model/activations.h"

#include "base/memory.h"
#include "model/head_gradients.h"

static int64_t slot_operands(const Model *model) {
    return 2 * (int64_t)model_heads(model).kv_heads * model->config->head_dim;
}

size_t activations_slot_bytes(const Model *model) {
    return (size_t)(model->config->layers * slot_operands(model)) * dtype_size(model->device->operand);
}

static void place_inner_values(LayerActivations *layer, const Model *model, int64_t rows, Arena *arena) {
    const ModelConfig *config = model->config;
    int64_t heads = model_heads(model).heads, q_width = heads * config->head_dim;
    int64_t ffn = model_linear(model, 0, PARAM_DOWN).inputs;
    layer->normed = take_operands(arena, model, rows * config->hidden);
    layer->q = take_operands(arena, model, rows * q_width);
    layer->attended = take_operands(arena, model, rows * q_width);
    layer->log_sum = TAKE(arena, float, rows *heads);
    layer->ffn_normed = take_operands(arena, model, rows * config->hidden);
    layer->gate_up = take_operands(arena, model, rows * 2 * ffn);
    layer->gated = take_operands(arena, model, rows * ffn);
    for (LayerProduct product = 0; product < LAYER_PRODUCTS; product++)
        layer->reduced[product] =
            take_operands(arena, model, rows * projection_of(model, 0, product).a.outputs);
}

Activations activations_place(const Model *model, BatchLimits limits, Retention retention, int64_t slots,
                              Arena *arena) {
    const ModelConfig *config = model->config;
    REQUIRE(retention.recomputed <= most_recomputed(config));
    int64_t rows = limits.rows;
    Activations activations = {limits, retention, NEW(LayerActivations, config->layers)};
    LayerActivations layer = {.y = TAKE(arena, float, rows * config->hidden)};
    for (int32_t i = 0; i < config->layers; i++) {
        layer.x = layer.y;
        bool is_apart = i > retention.recomputed, keeps_inner = retention.inputs && is_apart;
        if (retention.inputs)
            layer.y = TAKE(arena, float, rows * config->hidden);
        if (i == 0 || keeps_inner) {
            place_inner_values(&layer, model, rows, arena);
            // Adding to the stream in place is faster on a GPU.
            layer.middle = retention.inputs ? TAKE(arena, float, rows * config->hidden) : layer.x;
        }
        // Backward reads the raw projections only for the norm of queries and keys.
        if (i == 0 || (keeps_inner && config->qk_norm))
            layer.qkv = take_operands(arena, model, rows * model_linear(model, i, PARAM_Q).outputs);
        if (i == 0 || (retention.keys && is_apart))
            layer.kv = (KvCache){take_operands(arena, model, slots * slot_operands(model)), slots};
        activations.layers[i] = layer;
    }
    activations.hidden = take_operands(arena, model, rows * config->hidden);
    AdapterWidths widths = adapter_widths(model);
    activations.wide = TAKE(arena, float, rows *widths.wide);
    int64_t largest_sum = LARGER(rows * LARGER(config->hidden, widths.reduced), head_gains_size(config));
    activations.sums = sum_scratch_place(model, largest_sum, arena);
    activations.staging = arena_take(arena, model->device->ops->staged_bytes(model_heads(model), limits));
    return activations;
}

void activations_free(Activations *activations) {
    free(activations->layers);
    activations->layers = NULL;
}
