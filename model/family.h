// The architectures that Baton runs.
#pragma once

#include "model/config.h"

// The sizes are transformers' defaults. A 0 is derived from other sizes.
typedef struct {
    const char *type, *architecture; // as a config names it
    int32_t vocab, ffn, kv_heads, head_dim, max_positions;
    bool qkv_bias, qk_norm, has_window;
} ModelFamily;

// The family of a parsed config.
const ModelFamily *model_family(const ModelConfig *config);
