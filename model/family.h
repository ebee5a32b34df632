// The architectures that Baton runs.
#pragma once

#include "model/sublayer.h"

enum { SUBLAYERS = 2 }; // in a layer

typedef struct {
    const char *norm; // the name of its input's norm
    const SublayerType *type;
} SublayerSpec;

typedef struct {
    const char *type, *architecture; // as a config names it
    const SublayerSpec *layer;       // [SUBLAYERS]
    ConfigDefault defaults[12];
    bool qkv_bias, qk_norm;
    bool may_slide; // its config may ask for a sliding window
} ModelFamily;

// The family table. A row with no type ends it.
extern const ModelFamily model_families[];

static inline const ModelFamily *model_family(const ModelConfig *config) {
    return &model_families[config->family];
}

// A model is a list of sublayers, of which the i-th belongs to layer i / SUBLAYERS.
static inline int32_t model_sublayers(const ModelConfig *config) {
    return config->layers * SUBLAYERS;
}

static inline SublayerSpec model_sublayer(const ModelConfig *config, int32_t index) {
    return model_family(config)->layer[index % SUBLAYERS];
}
