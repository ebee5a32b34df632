#include "model/architecture.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { MAX_VOCAB = (1 << 22) - 1 }; // sampling packs an id into 22 bits

static bool is_classifier(const char *architecture, const ModelFamily *family) {
    size_t stem = strlen(family->architecture) - strlen("CausalLM");
    return architecture && strncmp(architecture, family->architecture, stem) == 0 &&
           strcmp(architecture + stem, "SequenceClassification") == 0;
}

static const char *architecture_of(const json_t *json) {
    return json_string_value(json_array_get(config_lookup(json, "architectures"), 0));
}

static const ModelFamily *read_family(ConfigReader *reader, const json_t *json) {
    const char *type = config_text(reader, json, "model_type", NULL), *architecture = architecture_of(json);
    if (!type && !architecture) {
        REFUSE(reader, "neither architectures nor model_type is given");
        return NULL;
    }
    for (const ModelFamily *family = model_families; family->type; family++)
        if ((!type || strcmp(type, family->type) == 0) &&
            (!architecture || strcmp(architecture, family->architecture) == 0 ||
             is_classifier(architecture, family)))
            return family;
    Buffer known = {0};
    for (const ModelFamily *family = model_families; family->type; family++)
        buffer_format(&known, "%s%s (%s)",
                      known.size == 0  ? ""
                      : family[1].type ? ", "
                                       : " and ",
                      family->architecture, family->type);
    REFUSE(reader, "unknown architecture %s (model_type %s); Baton runs %s",
           architecture ? architecture : type, type ? type : "not given", known.data);
    buffer_free(&known);
    return NULL;
}

// As in transformers, the names of the labels count before num_labels, and the default is two.
static void refuse_many_labels(ConfigReader *reader, const json_t *json) {
    size_t named = json_object_size(config_lookup(json, "id2label"));
    size_t labels = named ? named : (size_t)config_size(reader, json, "num_labels", 2, MAX_WIDTH);
    if (labels != 1)
        REFUSE(reader, "%s with %zu labels is not supported; a reward model or a critic has one",
               architecture_of(json), labels);
}

static void read_trunk(ConfigReader *reader, ModelConfig *c, const json_t *json) {
    c->layers = config_size(reader, json, "num_hidden_layers", 32, MAX_LAYERS);
    c->hidden = config_size(reader, json, "hidden_size", 4096, MAX_WIDTH);
    c->vocab = config_size(reader, json, "vocab_size", 32000, MAX_VOCAB);
    c->max_positions = config_size(reader, json, "max_position_embeddings", 2048, MAX_POSITIONS);
    c->value_head = is_classifier(architecture_of(json), model_family(c));
    if (c->value_head)
        refuse_many_labels(reader, json);
    c->tied = config_flag(reader, json, "tie_word_embeddings", false) && !c->value_head;
    c->norm_epsilon = (float)config_positive(reader, json, "rms_norm_eps", 1e-6);
    c->initializer_range = (float)config_number(reader, json, "initializer_range", 0.02);
    if (config_lookup(json, "quantization_config"))
        REFUSE(reader, "quantization_config is set; use the model's unquantized weights");
}

bool model_config_parse(ModelConfig *config, const json_t *json, Error *error) {
    if (!json_is_object(json))
        return error_set(error, "a model's config must be an object");
    ConfigReader reader = {error, true};
    const ModelFamily *family = read_family(&reader, json);
    if (!family)
        return false;
    reader.defaults = family->defaults;
    *config = (ModelConfig){.qkv_bias = family->qkv_bias,
                            .qk_norm = family->qk_norm,
                            .may_slide = family->may_slide,
                            .family = (int32_t)(family - model_families)};
    read_trunk(&reader, config, json);
    for (int32_t i = 0; i < SUBLAYERS; i++)
        family->layer[i].type->read_config(&reader, config, json);
    return reader.ok;
}

static void add_sublayer(ParamTable *table, const ModelConfig *config, int32_t index) {
    SublayerSpec spec = model_sublayer(config, index);
    int32_t first = sublayer_first_kind(index);
    char prefix[32], norm[48];
    snprintf(prefix, sizeof prefix, "model.layers.%d.", index / SUBLAYERS);
    snprintf(norm, sizeof norm, "%s.weight", spec.norm);
    param_add(table, first - 1, prefix, (ParamSpec){norm, config->hidden, .init = INIT_ONES});
    for (int32_t i = 0; i < spec.type->param_count; i++)
        param_add(table, first + i, prefix, spec.type->describe(config, i));
}

ParamTable param_table_create(const ModelConfig *c) {
    size_t most = PARAM_SUBLAYERS + (size_t)model_sublayers(c) * (1 + MAX_SUBLAYER_PARAMS);
    ParamTable table = {.params = NEW(Param, most), .block_starts = NEW(int32_t, c->layers + 3)};
    param_add(&table, PARAM_EMBEDDING, "",
              (ParamSpec){"model.embed_tokens.weight", c->vocab, c->hidden, VOCAB_BLOCK, COLUMN_PARALLEL});
    param_end_block(&table);
    for (int32_t index = 0; index < model_sublayers(c); index++) {
        add_sublayer(&table, c, index);
        if ((index + 1) % SUBLAYERS == 0)
            param_end_block(&table);
    }
    param_add(&table, PARAM_FINAL_NORM, "", (ParamSpec){"model.norm.weight", c->hidden, .init = INIT_ONES});
    if (!c->tied)
        param_add(&table, PARAM_HEAD, "",
                  (ParamSpec){c->value_head ? "score.weight" : "lm_head.weight", head_outputs(c), c->hidden,
                              VOCAB_BLOCK, COLUMN_PARALLEL});
    param_end_block(&table);
    return table;
}

bool model_check_tp(const ModelConfig *config, int32_t tp, Error *error) {
    for (int32_t i = 0; i < SUBLAYERS; i++)
        if (!model_family(config)->layer[i].type->check_tp(config, tp, error))
            return false;
    return true;
}

// A tree has one prime, and hosts have powers of two of GPUs.
int32_t model_leaves(const ModelConfig *config) {
    static const int32_t preferred[] = {8, 4, 2, MAX_LEAVES, 7, 5, 3, 1};
    const int32_t *leaves = preferred;
    while (*leaves > 1 && !model_check_tp(config, *leaves, &(Error){0}))
        leaves++;
    return *leaves;
}

bool model_check_gpu(const ModelConfig *config, Error *error) {
    for (int32_t i = 0; i < SUBLAYERS; i++)
        if (!model_family(config)->layer[i].type->check_gpu(config, error))
            return false;
    return config->hidden % 8 == 0 ||
           error_set(error, "on a GPU, hidden_size must be a multiple of 8, and this model's is %d",
                     config->hidden);
}

SublayerCost model_cost(const ModelConfig *config, int32_t tp) {
    SublayerCost sum = {0};
    for (int32_t i = 0; i < SUBLAYERS; i++) {
        SublayerCost one = model_family(config)->layer[i].type->cost(config, tp);
        sum.weights += config->layers * one.weights;
        sum.matrices += config->layers * one.matrices;
        sum.kernels += config->layers * one.kernels;
        sum.streamed += config->layers * one.streamed;
        sum.gated += config->layers * one.gated;
        sum.cached += config->layers * one.cached;
        sum.scores += config->layers * one.scores;
        sum.pair_flops += config->layers * one.pair_flops;
    }
    return sum;
}

double shard_weights(const ModelConfig *config, int32_t tp) {
    double rows = (double)config->vocab + (config->tied ? 0 : head_outputs(config));
    return model_cost(config, tp).weights + rows * config->hidden / tp;
}
