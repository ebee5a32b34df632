// Low-rank adapters: a frozen weight W serves as W + (alpha / rank) · B · A.
//
// The adapters are a parameter table with the model's blocks, so they are sharded, optimized, sent and
// saved by the code that does so for weights. They are stored as a device computes with them:
//
// - B is multiplied by alpha / rank already, so that no GEMM needs a scale.
// - The rank is padded with zeros to whole units, since a GPU's GEMMs need aligned rows. The gradient
//   of the padding is 0, so it stays 0.
#pragma once

#include "model/shards.h"

enum { LORA_RANK_UNIT = 8 };

// The tensors that may have an adapter, in table order.
enum { LORA_TARGETS = 7 };
// PEFT's names for them, then `all-linear` for them all, then NULL.
extern const char *const lora_target_names[];

typedef struct {
    int32_t rank; // 0: there are no adapters
    double alpha;
    uint32_t targets; // a bit for each of lora_target_names
} Lora;

static inline int32_t lora_padded_rank(Lora lora) {
    return ROUND_UP(lora.rank, LORA_RANK_UNIT);
}

typedef enum {
    LORA_AS_STORED,
    LORA_AS_PEFT, // the same tensors in the same order, under PEFT's names, neither scaled nor padded
} LoraForm;

// Each fused matrix has the A of each of its targets, which serve as one matrix, and then their
// Bs. A factor is cut as its target is, if it has that axis, and is otherwise whole on every shard.
ParamTable lora_table_create(const ParamTable *weights, Lora lora, LoraForm form);

// The index of a factor of a block's tensor of this kind, or -1.
int32_t lora_find(const ParamTable *adapters, int32_t block, int32_t kind, Factor factor);

// Fills this member's boxes of fp32 adapters, which then change no result. They depend on no layout.
void lora_initialize(const Shards *adapters, Lora lora, uint64_t seed);
