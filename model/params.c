#include "model/params.h"

#include "base/memory.h"
#include "kernels/device.h"

#include <stdio.h>

typedef struct {
    const char *name;
    int64_t rows, cols; // no cols: a vector; no rows: this model lacks it
    int64_t unit;
    ShardAxis axis;
    ParamInit init;
} Row;

static Row describe(const ModelConfig *c, ParamKind kind) {
    int64_t head = c->head_dim, q = c->heads * head, kv = c->kv_heads * head;
    int64_t biased = c->qkv_bias, normed = c->qk_norm, untied = !c->tied;
    const Row rows[PARAM_KINDS] = {
        [PARAM_EMBEDDING] = {"model.embed_tokens.weight", c->vocab, c->hidden, VOCAB_BLOCK, SHARD_ROWS},
        [PARAM_ATTENTION_NORM] = {"input_layernorm.weight", c->hidden, .init = INIT_ONES},
        [PARAM_Q] = {"self_attn.q_proj.weight", q, c->hidden, head, SHARD_ROWS},
        [PARAM_K] = {"self_attn.k_proj.weight", kv, c->hidden, head, SHARD_ROWS},
        [PARAM_V] = {"self_attn.v_proj.weight", kv, c->hidden, head, SHARD_ROWS},
        [PARAM_Q_BIAS] = {"self_attn.q_proj.bias", biased * q, 0, head, SHARD_ROWS, INIT_ZEROS},
        [PARAM_K_BIAS] = {"self_attn.k_proj.bias", biased * kv, 0, head, SHARD_ROWS, INIT_ZEROS},
        [PARAM_V_BIAS] = {"self_attn.v_proj.bias", biased * kv, 0, head, SHARD_ROWS, INIT_ZEROS},
        [PARAM_Q_NORM] = {"self_attn.q_norm.weight", normed * head, .init = INIT_ONES},
        [PARAM_K_NORM] = {"self_attn.k_norm.weight", normed * head, .init = INIT_ONES},
        [PARAM_O] = {"self_attn.o_proj.weight", c->hidden, q, head, SHARD_COLS},
        [PARAM_FFN_NORM] = {"post_attention_layernorm.weight", c->hidden, .init = INIT_ONES},
        [PARAM_GATE] = {"mlp.gate_proj.weight", c->ffn, c->hidden, FFN_UNIT, SHARD_ROWS},
        [PARAM_UP] = {"mlp.up_proj.weight", c->ffn, c->hidden, FFN_UNIT, SHARD_ROWS},
        [PARAM_DOWN] = {"mlp.down_proj.weight", c->hidden, c->ffn, FFN_UNIT, SHARD_COLS},
        [PARAM_FINAL_NORM] = {"model.norm.weight", c->hidden, .init = INIT_ONES},
        [PARAM_HEAD] = {c->value_head ? "score.weight" : "lm_head.weight", untied * head_outputs(c),
                        c->hidden, VOCAB_BLOCK, SHARD_ROWS},
    };
    return rows[kind];
}

static void add_param(ParamTable *table, const ModelConfig *config, ParamKind kind) {
    Row row = describe(config, kind);
    if (row.rows == 0)
        return;
    Param *param = &table->params[table->count++];
    *param = (Param){.kind = kind,
                     .block = table->blocks,
                     .rows = row.rows,
                     .cols = row.cols ? row.cols : 1,
                     .is_vector = row.cols == 0,
                     .axis = row.axis,
                     .unit = row.unit,
                     .repeats_units =
                         kind == PARAM_K || kind == PARAM_V || kind == PARAM_K_BIAS || kind == PARAM_V_BIAS,
                     .init = row.init,
                     .first = table->elements,
                     .scale = 1};
    if (kind > PARAM_EMBEDDING && kind < PARAM_FINAL_NORM)
        snprintf(param->name, sizeof param->name, "model.layers.%d.%s", param->block - 1, row.name);
    else
        snprintf(param->name, sizeof param->name, "%s", row.name);
    table->elements += param->rows * param->cols;
}

static void add_block(ParamTable *table, const ModelConfig *config, ParamKind first, ParamKind last) {
    for (ParamKind kind = first; kind <= last; kind++)
        add_param(table, config, kind);
    table->block_starts[++table->blocks] = table->count;
}

ParamTable param_table_create(const ModelConfig *config) {
    size_t blocks = (size_t)config->layers + 2;
    ParamTable table = {.params = NEW(Param, blocks * PARAM_KINDS), .block_starts = NEW(int32_t, blocks + 1)};
    add_block(&table, config, PARAM_EMBEDDING, PARAM_EMBEDDING);
    for (int32_t layer = 0; layer < config->layers; layer++)
        add_block(&table, config, PARAM_ATTENTION_NORM, PARAM_DOWN);
    add_block(&table, config, PARAM_FINAL_NORM, PARAM_HEAD);
    return table;
}

void param_table_free(ParamTable *table) {
    free(table->params);
    free(table->block_starts);
    *table = (ParamTable){0};
}

int32_t param_find(const ParamTable *table, int32_t block, ParamKind kind) {
    for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++)
        if (table->params[i].kind == kind)
            return i;
    return -1;
}
