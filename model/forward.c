#include "model/forward.h"

#include "model/family.h"

Batch model_stage(const Model *model, const Activations *activations, const BatchBuilder *builder) {
    Batch host = batch_view(builder, activations->limits);
    return model->device->ops->stage(model->device, activations->staging, &host, model_heads(model));
}

static void embed(const Model *model, const Activations *activations, const Batch *batch) {
    const void *embedding = shards_find(model->weights, 0, PARAM_EMBEDDING);
    float *x = activations->sublayers[0].x;
    int32_t hidden = model->config->hidden;
    model->device->ops->embed(model->device, x, embedding, model_vocabulary(model, model_shard(model)),
                              batch->tokens, batch->rows, hidden);
    parallel_all_reduce_disjoint(model, activations->sums, x, (int64_t)batch->rows * hidden);
}

static void sublayer_forward(const Sublayer *sublayer, const Batch *batch, bool saves) {
    Device *device = sublayer->model->device;
    Norm norm = sublayer_norm(sublayer, batch->rows);
    device->ops->norm(device, sublayer->normed, &norm);
    sublayer->type->forward(sublayer, batch, saves);
}

Norm final_norm(const Model *model, const Activations *activations, int32_t rows) {
    const ModelConfig *config = model->config;
    return (Norm){rows, config->hidden, config->norm_epsilon,
                  activations->sublayers[activations->count - 1].y,
                  shards_find(model->weights, config->layers + 1, PARAM_FINAL_NORM)};
}

void model_forward(const Model *model, const Activations *activations, const Batch *batch) {
    Retention retention = activations->retention;
    offloaded_await(model->offloaded, 0);
    embed(model, activations, batch);
    for (int32_t layer = 0; layer < model->config->layers; layer++) {
        offloaded_await(model->offloaded, 1 + layer);
        for (int32_t i = layer * SUBLAYERS; i < (layer + 1) * SUBLAYERS; i++)
            sublayer_forward(&activations->sublayers[i], batch,
                             retention.inputs && layer >= retention.recomputed);
    }
    offloaded_await(model->offloaded, 1 + model->config->layers);
    Norm norm = final_norm(model, activations, batch->rows);
    model->device->ops->norm(model->device, activations->hidden, &norm);
}

void layer_recompute(const Activations *activations, const Batch *batch, int32_t layer) {
    for (int32_t i = 0; i < SUBLAYERS; i++) {
        Sublayer sublayer = activations->sublayers[layer * SUBLAYERS + i];
        if (i == SUBLAYERS - 1) // backward does not read the layer's output
            sublayer.y = NULL;
        sublayer_forward(&sublayer, batch, true);
    }
}
