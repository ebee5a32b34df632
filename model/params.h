// The parameter table. It drives allocation, loading, the optimizer, checkpoints and export.
// The sublayers and architecture.c declare its tensors; lora.c and files/ also match some of their names.
#pragma once

#include "model/config.h"
#include "model/mesh.h"

// The kinds of tensor outside the layers. Those of a layer follow: see sublayer_first_kind.
enum { PARAM_EMBEDDING, PARAM_FINAL_NORM, PARAM_HEAD, PARAM_SUBLAYERS };

enum { MAX_FUSED = 3 };

// The axis of a mesh that cuts each dimension of a tensor.
typedef struct {
    MeshAxis rows, cols;
} Cut;

// Megatron's names, which are for the transposed weight: by outputs, and by inputs.
#define COLUMN_PARALLEL                                                                                      \
    { .rows = AXIS_TP }
#define ROW_PARALLEL                                                                                         \
    { .cols = AXIS_TP }

// The embedding and the head have room for a multiple of this many rows, so that an odd vocabulary
// needs no odd GEMM, for which a library would pick kernels that round differently.
enum { HEAD_ROW_MULTIPLE = 8 };

typedef enum { INIT_NORMAL, INIT_ONES, INIT_ZEROS } ParamInit;

// Which half of a low-rank adapter a tensor is, if any: see lora.h. It has its target's kind.
typedef enum { FACTOR_NONE, FACTOR_A, FACTOR_B } Factor;

// A tensor, as a sublayer describes it.
typedef struct {
    const char *name;
    int64_t rows, cols; // no cols: a vector; no rows: this model lacks it
    int64_t unit;       // this and the rest are as in Param
    Cut cut;
    ParamInit init;
    bool is_fused, repeats_units;
} ParamSpec;

typedef struct {
    char name[80]; // as in Hugging Face's files
    int32_t kind;  // which of its block's tensors it is
    int32_t block; // see ParamTable
    int64_t rows, cols;
    bool is_vector; // stored as [rows]; cols is 1
    Cut cut;
    int64_t unit;       // a shard is a whole number of these along the cut, but for the last
    bool repeats_units; // where shards outnumber KV heads, neighbours hold the same one; others go empty
    bool is_fused;      // it follows the tensor before it in memory, so that the run serves as one matrix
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

// These two fill a table that has room.
void param_add(ParamTable *table, int32_t kind, const char *prefix, ParamSpec spec);
void param_end_block(ParamTable *table);
void param_table_free(ParamTable *table);

// The index of a block's tensor of this kind, or -1.
int32_t param_find(const ParamTable *table, int32_t block, int32_t kind);
// The tensors of the fused matrix that starts with this one.
int32_t param_run(const ParamTable *table, int32_t first);
