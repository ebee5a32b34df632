// What follows from a model's list of sublayers, with no weights or device at hand.
#pragma once

#include "model/family.h"

// Refuses what the forward pass would get wrong. The caller adds the file's name to the error.
bool model_config_parse(ModelConfig *config, const json_t *json, Error *error);

ParamTable param_table_create(const ModelConfig *config);

// The Param.kind of a sublayer's first tensor. The norm of its input has the kind before.
static inline int32_t sublayer_first_kind(int32_t index) {
    return PARAM_SUBLAYERS + index % SUBLAYERS * (1 + MAX_SUBLAYER_PARAMS) + 1;
}

// Whether it can be cut into so many shards. The error reads on from "rollout.tp is 3, ".
bool model_check_tp(const ModelConfig *config, int32_t tp, Error *error);
// The leaves of its sums (kernels/leaves.h): its largest TP. Every other divides it.
int32_t model_leaves(const ModelConfig *config);
// Whether the CUDA kernels take its shapes.
bool model_check_gpu(const ModelConfig *config, Error *error);

// Of all its sublayers, on one of `tp` shards.
SublayerCost model_cost(const ModelConfig *config, int32_t tp);
// The weights that such a shard holds, with the embedding and the head.
double shard_weights(const ModelConfig *config, int32_t tp);
