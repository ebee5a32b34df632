#include "model/forward.h"

#include "model/family.h"

Batch model_stage(const Model *model, const Activations *activations, const BatchBuilder *builder) {
    Batch host = batch_view(builder, activations->limits);
    return model->device->ops->stage(model->device, activations->staging, &host, model_heads(model));
}

// Only one shard has a token's embedding, so their sum is exact.
static TreeSum embed(const Model *model, const Activations *activations, const Batch *batch) {
    Reduction sum = {model, activations->sums, batch->rows, model->config->hidden, .parts = 1};
    model->device->ops->embed(
        model->device, sum.scratch.partial, shards_find(model->weights, 0, PARAM_EMBEDDING),
        model_vocabulary(model, model_shard(model)), batch->tokens, sum.rows, sum.width);
    reduction_start(&sum);
    return reduction_finish(&sum);
}

// From the stream as it enters to the stream as it leaves. An empty sum stands for the sublayer's x.
static TreeSum sublayer_forward(const Sublayer *sublayer, TreeSum stream, const Batch *batch, bool saves) {
    Norm norm = sublayer_norm(sublayer, batch->rows);
    norm.input = stream;
    stream_norm(sublayer->model, sublayer->normed, norm);
    return sublayer->type->forward(sublayer, batch, saves);
}

Norm final_norm(const Model *model, const Activations *activations, int32_t rows) {
    const ModelConfig *config = model->config;
    return (Norm){rows, config->hidden, config->norm_epsilon,
                  activations->sublayers[activations->count - 1].y,
                  shards_find(model->weights, config->layers + 1, PARAM_FINAL_NORM)};
}

void model_forward(const Model *model, const Activations *activations, const Batch *batch) {
    Retention retention = activations->retention;
    fetched_await(model->fetched, 0);
    TreeSum stream = embed(model, activations, batch);
    for (int32_t layer = 0; layer < model->config->layers; layer++) {
        fetched_await(model->fetched, 1 + layer);
        for (int32_t i = layer * SUBLAYERS; i < (layer + 1) * SUBLAYERS; i++)
            stream = sublayer_forward(&activations->sublayers[i], stream, batch,
                                      retention.inputs && layer >= retention.recomputed);
    }
    fetched_await(model->fetched, 1 + model->config->layers);
    Norm norm = final_norm(model, activations, batch->rows);
    norm.input = stream;
    stream_norm(model, activations->hidden, norm);
}

void layer_recompute(const Activations *activations, const Batch *batch, int32_t layer) {
    TreeSum stream = {0};
    for (int32_t i = 0; i < SUBLAYERS; i++) {
        Sublayer sublayer = activations->sublayers[layer * SUBLAYERS + i];
        if (i == SUBLAYERS - 1) // backward does not read the layer's output
            sublayer.y = NULL;
        stream = sublayer_forward(&sublayer, stream, batch, true);
    }
}
