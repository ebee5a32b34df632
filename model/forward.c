#include "model/forward.h"

Batch model_stage(const Model *model, const Activations *activations, const BatchBuilder *builder) {
    Batch host = batch_view(builder, activations->limits);
    return model->device->ops->stage(model->device, activations->staging, &host, model_heads(model));
}

static Norm norm_of(const Model *model, const float *x, int32_t block, ParamKind gain, int32_t rows) {
    return (Norm){rows, model->config->hidden, model->config->norm_epsilon, x,
                  shards_find(model->weights, block, gain)};
}

static Projection projection_in(const Model *model, const Activations *activations, int32_t layer,
                                LayerProduct product) {
    Projection projection = projection_of(model, layer, product);
    projection.sums = activations->sums;
    projection.reduced = activations->layers[layer].reduced[product];
    projection.wide = activations->wide;
    return projection;
}

LayerSteps layer_steps(const Model *model, const Activations *activations, int32_t layer, int32_t rows) {
    const LayerActivations *values = &activations->layers[layer];
    int32_t block = 1 + layer;
    return (LayerSteps){
        .attention_norm = norm_of(model, values->x, block, PARAM_ATTENTION_NORM, rows),
        .qkv = projection_in(model, activations, layer, PRODUCT_QKV),
        .rope = {.shape = model_heads(model),
                 .epsilon = model->config->norm_epsilon,
                 .qkv = values->qkv,
                 .bias = shards_find(model->weights, block, PARAM_Q_BIAS),
                 .q_gain = shards_find(model->weights, block, PARAM_Q_NORM),
                 .k_gain = shards_find(model->weights, block, PARAM_K_NORM),
                 .angles = model->angles},
        .attention = {model_heads(model), values->q, values->kv, values->attended, values->log_sum},
        .out = projection_in(model, activations, layer, PRODUCT_OUT),
        .ffn_norm = norm_of(model, values->middle, block, PARAM_FFN_NORM, rows),
        .gate_up = projection_in(model, activations, layer, PRODUCT_GATE_UP),
        .swiglu = {THEN_SWIGLU, .is_last_reader = !activations->retention.inputs, .out = values->gated},
        .down = projection_in(model, activations, layer, PRODUCT_DOWN),
    };
}

Norm final_norm(const Model *model, const Activations *activations, int32_t rows) {
    int32_t layers = model->config->layers;
    return norm_of(model, activations->layers[layers - 1].y, layers + 1, PARAM_FINAL_NORM, rows);
}

static void before_attention(const Model *model, const LayerSteps *steps, const LayerActivations *values,
                             const Batch *batch) {
    Device *device = model->device;
    device->ops->norm(device, values->normed, &steps->attention_norm);
    projection_reduce(&steps->qkv, values->normed, batch->rows);
    projection_split(&steps->qkv, values->qkv, (Sequel){0}, values->normed, batch->rows);
    device->ops->rope(device, values->q, values->kv, &steps->rope, batch);
}

static void after_attention(const Model *model, const LayerSteps *steps, const LayerActivations *values,
                            int32_t rows) {
    projection_reduce(&steps->out, values->attended, rows);
    projection_join(&steps->out, values->middle, values->x, values->attended, rows);

    model->device->ops->norm(model->device, values->ffn_normed, &steps->ffn_norm);
    projection_reduce(&steps->gate_up, values->ffn_normed, rows);
    projection_split(&steps->gate_up, values->gate_up, steps->swiglu, values->ffn_normed, rows);
    projection_reduce(&steps->down, values->gated, rows);
}

void layer_forward_inner(const Model *model, const LayerSteps *steps, const LayerActivations *values,
                         const Batch *batch) {
    before_attention(model, steps, values, batch);
    model->device->ops->attention(model->device, &steps->attention, batch);
    after_attention(model, steps, values, batch->rows);
}

static void embed(const Model *model, const Activations *activations, const Batch *batch) {
    const void *embedding = shards_find(model->weights, 0, PARAM_EMBEDDING);
    float *x = activations->layers[0].x;
    int32_t hidden = model->config->hidden;
    model->device->ops->embed(model->device, x, embedding, model_vocabulary(model, model_shard(model)),
                              batch->tokens, batch->rows, hidden);
    parallel_merge(model, activations->sums, x, (int64_t)batch->rows * hidden);
}

void model_forward(const Model *model, const Activations *activations, const Batch *batch) {
    Device *device = model->device;
    visit_await(model->visit, 0);
    embed(model, activations, batch);
    for (int32_t layer = 0; layer < model->config->layers; layer++) {
        const LayerActivations *values = &activations->layers[layer];
        LayerSteps steps = layer_steps(model, activations, layer, batch->rows);
        steps.swiglu.is_last_reader |= layer < activations->retention.recomputed;
        visit_await(model->visit, 1 + layer);
        layer_forward_inner(model, &steps, values, batch);
        projection_join(&steps.down, values->y, values->middle, values->gated, batch->rows);
    }
    visit_await(model->visit, 1 + model->config->layers);
    Norm norm = final_norm(model, activations, batch->rows);
    device->ops->norm(device, activations->hidden, &norm);
}

bool model_is_batch_invariant(const Model *model, int32_t rows) {
    for (LayerProduct product = 0; product < LAYER_PRODUCTS; product++) {
        Projection projection = projection_of(model, 0, product);
        if (!projection_is_batch_invariant(&projection, rows))
            return false;
    }
    return parallel_is_batch_invariant(model, model_padded_head(model), rows, true);
}
