// The parameter table. It drives allocation, loading, the optimizer, checkpoints and export:
// nothing else knows a tensor's name or shape.
#pragma once

#include "model/config.h"

// The feed-forward width is cut at multiples of this: 16 bytes of bf16.
enum { FFN_UNIT = 8 };

// In table order. Q, K and V are neighbours in memory, and so are their biases, and gate and up,
// so that each run serves as one matrix.
typedef enum {
    PARAM_EMBEDDING,
    PARAM_ATTENTION_NORM,
    PARAM_Q,
    PARAM_K,
    PARAM_V,
    PARAM_Q_BIAS,
    PARAM_K_BIAS,
    PARAM_V_BIAS,
    PARAM_Q_NORM,
    PARAM_K_NORM,
    PARAM_O,
    PARAM_FFN_NORM,
    PARAM_GATE,
    PARAM_UP,
    PARAM_DOWN,
    PARAM_FINAL_NORM,
    PARAM_HEAD,
    PARAM_KINDS
} ParamKind;

enum { MAX_FUSED = 3 };

// The tensors of the matrix that starts with this one.
static inline int32_t param_fused(ParamKind kind) {
    return kind == PARAM_Q ? 3 : kind == PARAM_GATE ? 2 : 1;
}

// How tensor parallelism cuts a tensor.
typedef enum { SHARD_NONE, SHARD_ROWS, SHARD_COLS } ShardAxis;

// The embedding and the head have room for a multiple of this many rows, so that an odd vocabulary
// needs no odd matrix product, for which a library would pick kernels that round differently.
enum { HEAD_ROW_MULTIPLE = 8 };

typedef enum { INIT_NORMAL, INIT_ONES, INIT_ZEROS } ParamInit;

// Which half of a low-rank adapter a tensor is, if any: see lora.h. It has its target's kind.
typedef enum { FACTOR_NONE, FACTOR_A, FACTOR_B } Factor;

typedef struct {
    char name[80]; // as in Hugging Face's files
    ParamKind kind;
    int32_t block; // see ParamTable
    int64_t rows, cols;
    bool is_vector; // stored as [rows]; cols is 1
    ShardAxis axis;
    int64_t unit;       // a shard is a whole number of these along `axis`, but for the last
    bool repeats_units; // where shards outnumber KV heads, neighbours hold the same one; others go empty
    ParamInit init;
    int64_t first; // the logical index of its first element: the size of all tensors before it
    Factor factor;
    double scale; // what is stored is this multiple of the parameter
} Param;

// A block is the tensors whose gradients are ready together. Block 0 is the embedding, block 1 + i
// is layer i, and the last is the final norm with the head, if that is not tied.
typedef struct {
    Param *params;
    int32_t count;
    int32_t blocks;
    int32_t *block_starts; // [blocks + 1] each block's range in `params`
    int64_t elements;
} ParamTable;

ParamTable param_table_create(const ModelConfig *config);
void param_table_free(ParamTable *table);

// The index of a block's tensor of this kind, or -1.
int32_t param_find(const ParamTable *table, int32_t block, ParamKind kind);
