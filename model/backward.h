// The backward pass, a block of the parameter table at a time, so that the caller can send one
// block's gradient away while the next is computed.
//
//     backward_begin
//     backward_head, for each chunk
//     backward_block, from the last block to block 0
#pragma once

#include "model/forward.h"
#include "model/head.h"

typedef struct {
    void *d_logits;        // operand [chunk, stride] which the caller fills before backward_head
    void *d_chunk;         // operand [chunk, hidden] this shard's subtree
    float *d_table;        // [this shard's tokens, hidden] of the head, then of the embedding, unless frozen
    bool table_is_new;     // the next chunk overwrites d_table
    float *d_x;            // [own rows, hidden] of the residual stream
    void *d_x_operand;     // operand [rows, hidden]
    float *d_gains;        // [leaves, hidden] of any norm
    SumScratch sums;       // it holds the head's subtrees until the last block
    void *d_low_rank;      // see ProjectionGradients
    void *unwanted;        // see SublayerGradients
    int32_t *sorted;       // [3 rows + 1] the memory of the batch's TokenRows
    const int32_t *tokens; // [rows] on the host
} Backward;

Backward backward_allocate(const Model *model, Activations *activations, const Head *head, Arena *arena);

// `tokens` is the batch's, on the host, and must last until block 0.
void backward_begin(const Model *model, Backward *backward, const int32_t *tokens, int32_t rows);

// Takes the rows of the chunk's head_score. No row may be in two chunks.
void backward_head(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                   int32_t count);

// In its place for a value head. `slopes` is host memory [count]: the gradient of head_values' results.
void backward_values(const Model *model, Backward *backward, const Head *head, const int32_t *rows,
                     int32_t count, const float *slopes);

// Writes the block's tensors of `gradient`, which is laid out like model_trained.
void backward_block(const Model *model, const Backward *backward, const Activations *activations,
                    const Batch *batch, int32_t block, const Shards *gradient);
