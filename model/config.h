// A transformer's architecture, as a Hugging Face config.json gives it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Far above any published model, and low enough that no product of them overflows.
enum { MAX_LAYERS = 1 << 10, MAX_WIDTH = 1 << 20 };
enum { MAX_POSITIONS = 1 << 24 }; // so that each is exact in fp32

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
    bool qkv_bias, qk_norm, may_slide; // see ModelFamily
    bool tied;                         // the head is the embedding
    bool value_head; // the head gives one number in place of logits: a critic, or a reward model
    float norm_epsilon;
    float initializer_range;
    RopeConfig rope;
    bool skips_rope[MAX_LAYERS];
    int32_t family; // its row in the family table
} ModelConfig;

static inline int32_t head_outputs(const ModelConfig *config) {
    return config->value_head ? 1 : config->vocab;
}
