#include "base/memory.h"
#include "model/architecture.h"
#include "model/config.h"
#include "tests/support/suite.h"

// The keys are written with single quotes, and go over those of a Llama with no others.
static bool parse(ModelConfig *config, const char *keys, Error *error) {
    char *text = string_format("{'model_type': 'llama', %s}", keys);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(text, 0, NULL);
    ck_assert_msg(json, "%s", text);
    bool ok = model_config_parse(config, json, error);
    json_decref(json);
    free(text);
    return ok;
}

static ModelConfig parsed(const char *keys) {
    ModelConfig config;
    Error error;
    ck_assert_msg(parse(&config, keys, &error), "%s", error.message);
    return config;
}

START_TEST(absent_keys_take_each_familys_defaults) {
    ModelConfig llama = parsed("'num_attention_heads': 64");
    ck_assert(llama.kv_heads == 64 && llama.head_dim == 64 && llama.vocab == 32000 &&
              llama.max_positions == 2048);
    ck_assert(!llama.qkv_bias && !llama.qk_norm && !llama.tied && llama.rope.theta == 10000);
    ck_assert(llama.norm_epsilon == 1e-6F && llama.initializer_range == 0.02F);
    ModelConfig qwen2 = parsed("'model_type': 'qwen2', 'num_attention_heads': 64");
    ck_assert(qwen2.kv_heads == 32 && qwen2.head_dim == 64 && qwen2.qkv_bias && !qwen2.qk_norm);
    ModelConfig qwen3 = parsed("'model_type': null, 'architectures': ['Qwen3ForCausalLM'], "
                               "'num_attention_heads': 64, 'num_key_value_heads': null");
    ck_assert(qwen3.kv_heads == 64 && qwen3.head_dim == 128 && !qwen3.qkv_bias && qwen3.qk_norm);
}
END_TEST

START_TEST(theta_is_found_in_either_place) {
    ck_assert(parsed("'rope_theta': 500000").rope.theta == 5e5);
    ck_assert(parsed("'rope_parameters': {'rope_theta': 1e6}, 'rope_theta': 5e5").rope.theta == 1e6);
    ck_assert(parsed("'rope_scaling': {'type': 'linear', 'factor': 2}, 'rope_theta': 5e5").rope.theta == 5e5);
}
END_TEST

START_TEST(a_window_that_no_layer_uses_is_accepted) {
    ck_assert_int_eq(parsed("'model_type': 'qwen2', 'sliding_window': 8, 'max_window_layers': 1").layers, 32);
    ck_assert_int_eq(
        parsed("'model_type': 'qwen2', 'use_sliding_window': true, 'max_window_layers': 32").layers, 32);
}
END_TEST

static const char *const REFUSALS[][2] = {
    {"'model_type': 'gemma2'", "unknown architecture gemma2"},
    {"'model_type': 'smollm3', 'no_rope_layers': [1, 0]", "no_rope_layers must list"},
    {"'model_type': 'smollm3', 'use_sliding_window': true, 'sliding_window': 8, 'num_hidden_layers': 4",
     "sliding-window"},
    {"'model_type': null", "neither architectures nor model_type"},
    {"'architectures': ['LlamaForSequenceClassification']", "LlamaForSequenceClassification"},
    {"'architectures': ['Qwen2ForCausalLM']", "model_type llama"},
    {"'rope_scaling': {'rope_type': 'longrope'}", "unknown rope_type longrope"},
    {"'rope_parameters': {'type': 'dynamic', 'factor': 2}", "unknown rope_type dynamic"},
    {"'rope_parameters': {'full_attention': {}}", "each layer type"},
    {"'rope_scaling': 'yarn'", "must be objects"},
    {"'rope_scaling': {'rope_type': 'linear'}", "factor is missing"},
    {"'rope_scaling': {'rope_type': 'linear', 'factor': 0}", "factor must be above 0"},
    {"'rope_scaling': {'rope_type': 'llama3', 'factor': 8}", "low_freq_factor is missing"},
    {"'rope_theta': 1", "rope_theta"},
    {"'partial_rotary_factor': 0.5", "partial_rotary_factor"},
    {"'rope_parameters': {'partial_rotary_factor': 0.5}", "partial_rotary_factor"},
    {"'model_type': 'qwen2', 'use_sliding_window': true", "use_sliding_window"},
    {"'model_type': 'qwen3', 'layer_types': ['sliding_attention']", "sliding_attention"},
    {"'mlp_bias': true", "mlp_bias"},
    {"'attention_bias': true", "attention_bias"},
    {"'model_type': 'qwen3', 'attention_bias': true", "attention_bias"},
    {"'hidden_act': 'gelu'", "gelu"},
    {"'quantization_config': {}", "quantization_config"},
    {"'head_dim': 7", "head_dim is 7"},
    {"'hidden_size': 8", "head_dim is 0"},
    {"'num_key_value_heads': 5", "not a multiple"},
    {"'vocab_size': 4194304", "vocab_size"},
    {"'num_hidden_layers': 4294967297", "num_hidden_layers"},
    {"'num_attention_heads': 0", "num_attention_heads"},
    {"'hidden_size': '64'", "hidden_size"},
    {"'rms_norm_eps': -1", "rms_norm_eps"},
    {"'tie_word_embeddings': 'no'", "tie_word_embeddings"},
};

START_TEST(what_would_run_wrongly_is_refused_by_name) {
    ModelConfig config;
    Error error;
    ck_assert_msg(!parse(&config, REFUSALS[_i][0], &error), "accepted %s", REFUSALS[_i][0]);
    assert_contains(error.message, REFUSALS[_i][1]);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("config");
    tcase_add_test(tests, absent_keys_take_each_familys_defaults);
    tcase_add_test(tests, theta_is_found_in_either_place);
    tcase_add_test(tests, a_window_that_no_layer_uses_is_accepted);
    tcase_add_loop_test(tests, what_would_run_wrongly_is_refused_by_name, 0, LENGTH(REFUSALS));
    return suite_run("config", tests);
}
