#include "model/config.h"

#include "base/memory.h"
#include "model/family.h"

#include <math.h>
#include <string.h>

// Far above any published model, and low enough that no product of them overflows.
enum {
    MAX_LAYERS = 1 << 10,
    MAX_WIDTH = 1 << 20,
    MAX_HEADS = 1 << 10,
    MAX_HEAD_DIM = 1 << 10,
    MAX_VOCAB = (1 << 22) - 1, // sampling packs an id into 22 bits
    MAX_POSITIONS = 1 << 24,   // positions are exact in fp32
};

static const ModelFamily FAMILIES[] = {
    {"llama", "LlamaForCausalLM", 32000, 11008, 0, 0, 2048},
    {"qwen2", "Qwen2ForCausalLM", 151936, 22016, 32, 0, 32768, .qkv_bias = true, .has_window = true},
    {"qwen3", "Qwen3ForCausalLM", 151936, 22016, 32, 128, 32768, .qk_norm = true, .has_window = true},
};

static const char *const ROPE_NAMES[] = {
    [ROPE_PLAIN] = "default", [ROPE_LINEAR] = "linear", [ROPE_LLAMA3] = "llama3", [ROPE_YARN] = "yarn"};

const ModelFamily *model_family(const ModelConfig *config) {
    const ModelFamily *family = FAMILIES;
    while (family->qkv_bias != config->qkv_bias || family->qk_norm != config->qk_norm) {
        family++;
        REQUIRE(family < FAMILIES + LENGTH(FAMILIES));
    }
    return family;
}

// Keeps the first complaint. A reading that fails gives its fallback, so that parsing can go on.
typedef struct {
    Error *error;
    bool ok;
} Parser;

#define REFUSE(parser, ...) ((parser)->ok = (parser)->ok && error_set((parser)->error, __VA_ARGS__))

// A null counts as absent.
static const json_t *lookup(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int32_t read_size(Parser *parser, const json_t *object, const char *key, int32_t fallback,
                         int32_t limit) {
    const json_t *value = lookup(object, key);
    json_int_t size = json_integer_value(value);
    if (size >= 1 && size <= limit)
        return (int32_t)size;
    if (value)
        REFUSE(parser, "%s must be a whole number from 1 to %d%s", key, limit,
               json_is_string(value) ? ", without quotes" : "");
    return fallback;
}

// With a fallback of NAN the key is required.
static double read_number(Parser *parser, const json_t *object, const char *key, double fallback) {
    const json_t *value = lookup(object, key);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= 0 && number <= 1e30)
        return number;
    if (value)
        REFUSE(parser, "%s must be a number from 0 to 1e30", key);
    else if (isnan(fallback))
        REFUSE(parser, "%s is missing", key);
    return fallback;
}

static double read_positive(Parser *parser, const json_t *object, const char *key, double fallback) {
    double number = read_number(parser, object, key, fallback);
    if (number < 1e-30)
        REFUSE(parser, "%s must be above 0", key);
    return number;
}

static bool read_flag(Parser *parser, const json_t *object, const char *key, bool fallback) {
    const json_t *value = lookup(object, key);
    if (value && !json_is_boolean(value))
        REFUSE(parser, "%s must be true or false", key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

static const char *read_text(Parser *parser, const json_t *object, const char *key, const char *fallback) {
    const json_t *value = lookup(object, key);
    if (value && !json_is_string(value))
        REFUSE(parser, "%s must be text", key);
    return json_is_string(value) ? json_string_value(value) : fallback;
}

static bool is_classifier(const char *architecture, const ModelFamily *family) {
    size_t stem = strlen(family->architecture) - strlen("CausalLM");
    return architecture && strncmp(architecture, family->architecture, stem) == 0 &&
           strcmp(architecture + stem, "SequenceClassification") == 0;
}

static const char *architecture_of(const json_t *json) {
    return json_string_value(json_array_get(lookup(json, "architectures"), 0));
}

static const ModelFamily *read_family(Parser *parser, const json_t *json) {
    const char *type = read_text(parser, json, "model_type", NULL), *architecture = architecture_of(json);
    if (!type && !architecture) {
        REFUSE(parser, "neither architectures nor model_type is given");
        return NULL;
    }
    for (const ModelFamily *family = FAMILIES; family < FAMILIES + LENGTH(FAMILIES); family++)
        if ((!type || strcmp(type, family->type) == 0) &&
            (!architecture || strcmp(architecture, family->architecture) == 0 ||
             is_classifier(architecture, family)))
            return family;
    REFUSE(parser,
           "unknown architecture %s (model_type %s); Baton runs LlamaForCausalLM (llama), "
           "Qwen2ForCausalLM (qwen2) and Qwen3ForCausalLM (qwen3)",
           architecture ? architecture : type, type ? type : "not given");
    return NULL;
}

// As in transformers, the names of the labels count before num_labels, and the default is two.
static void refuse_many_labels(Parser *parser, const json_t *json) {
    size_t named = json_object_size(lookup(json, "id2label"));
    size_t labels = named ? named : (size_t)read_size(parser, json, "num_labels", 2, MAX_WIDTH);
    if (labels != 1)
        REFUSE(parser, "%s with %zu labels is not supported; a reward model or a critic has one",
               architecture_of(json), labels);
}

static void read_sizes(Parser *parser, ModelConfig *c, const json_t *json, const ModelFamily *family) {
    c->layers = read_size(parser, json, "num_hidden_layers", 32, MAX_LAYERS);
    c->hidden = read_size(parser, json, "hidden_size", 4096, MAX_WIDTH);
    c->ffn = read_size(parser, json, "intermediate_size", family->ffn, MAX_WIDTH);
    c->vocab = read_size(parser, json, "vocab_size", family->vocab, MAX_VOCAB);
    c->max_positions =
        read_size(parser, json, "max_position_embeddings", family->max_positions, MAX_POSITIONS);
    c->heads = read_size(parser, json, "num_attention_heads", 32, MAX_HEADS);
    // Here a null differs from an absent key: it asks for as many as there are query heads.
    bool as_heads = !family->kv_heads || json_object_get(json, "num_key_value_heads");
    c->kv_heads =
        read_size(parser, json, "num_key_value_heads", as_heads ? c->heads : family->kv_heads, MAX_HEADS);
    c->head_dim = read_size(parser, json, "head_dim",
                            family->head_dim ? family->head_dim : c->hidden / c->heads, MAX_HEAD_DIM);
    if (c->head_dim < 2 || c->head_dim > MAX_HEAD_DIM || c->head_dim % 2)
        REFUSE(parser, "head_dim is %d, but must be even, from 2 to %d", c->head_dim, MAX_HEAD_DIM);
    if (c->heads % c->kv_heads)
        REFUSE(parser, "num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c->heads,
               c->kv_heads);
}

static void refuse_windows(Parser *parser, const ModelConfig *config, const json_t *json) {
    const json_t *types = lookup(json, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (!type || strcmp(type, "full_attention") != 0)
            REFUSE(parser, "layer_types holds %s; only full_attention is supported", type ? type : "no name");
    }
    if (!types && read_flag(parser, json, "use_sliding_window", false) &&
        !json_is_null(json_object_get(json, "sliding_window")) &&
        read_number(parser, json, "max_window_layers", 28) < config->layers)
        REFUSE(parser, "use_sliding_window is set; sliding-window attention is not supported");
}

static void refuse_variants(Parser *parser, const json_t *json, const ModelFamily *family) {
    const char *activation = read_text(parser, json, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        REFUSE(parser, "hidden_act is %s; only silu is supported", activation);
    if (read_flag(parser, json, "mlp_bias", false))
        REFUSE(parser, "mlp_bias is not supported");
    if (!family->qkv_bias && read_flag(parser, json, "attention_bias", false))
        REFUSE(parser, "attention_bias is not supported for %s, where it includes an output bias",
               family->type);
    if (lookup(json, "quantization_config"))
        REFUSE(parser, "quantization_config is set; use the model's unquantized weights");
}

static RopeKind read_rope_kind(Parser *parser, const json_t *settings) {
    const char *name =
        read_text(parser, settings, "rope_type", read_text(parser, settings, "type", "default"));
    for (size_t kind = 0; kind < LENGTH(ROPE_NAMES); kind++)
        if (strcmp(name, ROPE_NAMES[kind]) == 0)
            return (RopeKind)kind;
    REFUSE(parser, "unknown rope_type %s; Baton knows default, linear, llama3 and yarn", name);
    return ROPE_PLAIN;
}

static void read_llama3(Parser *parser, RopeConfig *rope, const json_t *settings) {
    rope->low_frequency_factor = read_positive(parser, settings, "low_freq_factor", NAN);
    rope->high_frequency_factor = read_positive(parser, settings, "high_freq_factor", NAN);
    if (rope->high_frequency_factor < rope->low_frequency_factor)
        REFUSE(parser, "high_freq_factor is below low_freq_factor");
}

static double yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

static void read_yarn(Parser *parser, RopeConfig *rope, const json_t *settings) {
    double above = read_number(parser, settings, "mscale", 0);
    double below = read_number(parser, settings, "mscale_all_dim", 0);
    double magnitude = above > 0 && below > 0
                           ? yarn_magnitude(rope->factor, above) / yarn_magnitude(rope->factor, below)
                           : yarn_magnitude(rope->factor, 1);
    rope->attention_factor = read_positive(parser, settings, "attention_factor", magnitude);
    rope->beta_fast = read_positive(parser, settings, "beta_fast", 32);
    rope->beta_slow = read_positive(parser, settings, "beta_slow", 1);
    rope->truncate = read_flag(parser, settings, "truncate", true);
}

static const json_t *rope_settings(Parser *parser, const json_t *json) {
    const json_t *older = lookup(json, "rope_scaling"), *newer = lookup(json, "rope_parameters");
    if ((older && !json_is_object(older)) || (newer && !json_is_object(newer)))
        REFUSE(parser, "rope_scaling and rope_parameters must be objects");
    const json_t *settings = json_object_size(older) ? older : newer;
    if (lookup(settings, "full_attention"))
        REFUSE(parser, "rope_parameters for each layer type are not supported");
    const char *partial = "partial_rotary_factor";
    if (read_number(parser, settings, partial, read_number(parser, json, partial, 1)) != 1)
        REFUSE(parser, "a %s other than 1 is not supported", partial);
    return settings;
}

static RopeConfig read_rope(Parser *parser, const json_t *json, int32_t max_positions) {
    const json_t *settings = rope_settings(parser, json);
    RopeConfig rope = {.kind = read_rope_kind(parser, settings), .factor = 1, .attention_factor = 1};
    rope.theta = read_number(parser, settings, "rope_theta", read_number(parser, json, "rope_theta", 10000));
    if (rope.theta <= 1)
        REFUSE(parser, "rope_theta must be above 1");
    const char *original = "original_max_position_embeddings";
    rope.original_positions =
        read_size(parser, lookup(json, original) ? json : settings, original, max_positions, MAX_POSITIONS);
    double stretch = (double)max_positions / rope.original_positions;
    if (rope.kind != ROPE_PLAIN)
        rope.factor = read_positive(parser, settings, "factor", rope.kind == ROPE_YARN ? stretch : NAN);
    if (rope.kind == ROPE_LLAMA3)
        read_llama3(parser, &rope, settings);
    if (rope.kind == ROPE_YARN)
        read_yarn(parser, &rope, settings);
    return rope;
}

bool model_config_parse(ModelConfig *config, const json_t *json, Error *error) {
    if (!json_is_object(json))
        return error_set(error, "a model's config must be an object");
    Parser parser = {error, true};
    const ModelFamily *family = read_family(&parser, json);
    if (!family)
        return false;
    *config = (ModelConfig){.qkv_bias = family->qkv_bias, .qk_norm = family->qk_norm};
    refuse_variants(&parser, json, family);
    read_sizes(&parser, config, json, family);
    if (family->has_window)
        refuse_windows(&parser, config, json);
    config->value_head = is_classifier(architecture_of(json), family);
    if (config->value_head)
        refuse_many_labels(&parser, json);
    config->tied = read_flag(&parser, json, "tie_word_embeddings", false) && !config->value_head;
    config->norm_epsilon = (float)read_positive(&parser, json, "rms_norm_eps", 1e-6);
    config->initializer_range = (float)read_number(&parser, json, "initializer_range", 0.02);
    config->rope = read_rope(&parser, json, config->max_positions);
    return parser.ok;
}
