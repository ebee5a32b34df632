// A transformer's architecture, as a Hugging Face config.json gives it.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

typedef enum { ROPE_PLAIN, ROPE_LINEAR, ROPE_LLAMA3, ROPE_YARN } RopeKind;

typedef struct {
    RopeKind kind;
    double theta, factor;
    int32_t original_positions;
    double low_frequency_factor, high_frequency_factor; // llama3
    double beta_fast, beta_slow, attention_factor;      // YaRN
    bool truncate;                                      // YaRN
} RopeConfig;

typedef struct {
    int32_t layers, hidden, ffn, vocab;
    int32_t heads, kv_heads, head_dim;
    int32_t max_positions;
    bool qkv_bias;   // Qwen2
    bool qk_norm;    // Qwen3
    bool tied;       // the head is the embedding
    bool value_head; // the head gives one number in place of logits: a critic, or a reward model
    float norm_epsilon;
    float initializer_range;
    RopeConfig rope;
} ModelConfig;

// Refuses what the forward pass would get wrong. The caller adds the file's name to the error.
bool model_config_parse(ModelConfig *config, const json_t *json, Error *error);

static inline int32_t head_outputs(const ModelConfig *config) {
    return config->value_head ? 1 : config->vocab;
}

// Fills host memory [positions, 2, head_dim / 2] with cosines, then sines.
void rope_angles(float *angles, const ModelConfig *config, int32_t positions);
