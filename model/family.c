#include "model/family.h"

#include "model/sublayers/types.h"

static const SublayerSpec DENSE[SUBLAYERS] = {{"input_layernorm", &attention_sublayer},
                                              {"post_attention_layernorm", &mlp_sublayer}};

// clang-format off
#define QWEN_SIZES {"vocab_size", 151936}, {"intermediate_size", 22016}, {"num_key_value_heads", 32}, \
                   {"max_position_embeddings", 32768}

const ModelFamily model_families[] = {
    {"llama", "LlamaForCausalLM", DENSE},
    {"qwen2", "Qwen2ForCausalLM", DENSE, {QWEN_SIZES}, .qkv_bias = true, .may_slide = true},
    {"qwen3", "Qwen3ForCausalLM", DENSE, {QWEN_SIZES, {"head_dim", 128}}, .qk_norm = true, .may_slide = true},
    {"smollm3", "SmolLM3ForCausalLM", DENSE,
     {{"vocab_size", 128256}, {"hidden_size", 2048}, {"num_hidden_layers", 36}, {"num_attention_heads", 16},
      {"num_key_value_heads", 4}, {"max_position_embeddings", 32768}, {"rope_theta", 2e6},
      {"tie_word_embeddings", true}, {"no_rope_layer_interval", 4}}, .may_slide = true},
    {0},
};
// clang-format on
