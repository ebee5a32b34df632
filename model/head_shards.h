// What the shards of a head exchange. Each has whole blocks of the vocabulary, or none.
#pragma once

#include "model/model.h"

// Of all shards together.
static inline int32_t head_blocks(const Model *model) {
    return CEIL_DIV(head_outputs(model->config), VOCAB_BLOCK);
}

// This shard's share of a chunk's rows.
Span head_row_share(const Model *model, int32_t rows);

// These two work in place on [rows, this shard's blocks], and leave rows of all blocks: every row of the
// first, and this shard's share of the second. `inbox` is as large as that.
void head_all_gather_blocks(const Model *model, void *inbox, BlockSoftmax *blocks, int32_t rows);
void head_all_to_all_logits(const Model *model, void *inbox, float *logits, int32_t rows);

// Between these two calls, each 32-bit word of `results` is written by one shard. Then all have them all.
// `inbox` has room for the others' copies.
void head_results_begin(const Model *model, void *results, size_t bytes);
void head_results_merge(const Model *model, void *inbox, void *results, size_t bytes);
