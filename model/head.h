// From hidden states to logits, a chunk of rows at a time, so that logits take the same memory
// however long the texts are. A value head is the same GEMM, with a vocabulary of one.
#pragma once

#include "model/activations.h"

typedef struct {
    int32_t capacity;     // rows in a chunk
    void *hidden;         // operand [capacity, hidden] the chunk's rows
    float *logits;        // [capacity, stride]
    BlockSoftmax *blocks; // [capacity, stride / VOCAB_BLOCK]
    float *pieces;        // with several shards: each one's [rows, its columns], one after another
    float *values;        // of a value head: [capacity] on their way to or from the host
} Head;

// The chunk for scoring and training. It orders the sum of the head's gradient, so it follows from
// the model and the kind of device alone.
int32_t head_chunk_rows(const Model *model);

Head head_allocate(const Model *model, int32_t capacity, Arena *arena);

// The logits of `count` rows of Activations.hidden, which the device array `rows` lists. See Epilogue.tokens
// for `only_tokens`.
Logits head_forward(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                    int32_t count, float temperature, const int32_t *only_tokens);

// The same for a value head. `values` is host memory [count].
void head_values(const Model *model, const Head *head, const Activations *activations, const int32_t *rows,
                 int32_t count, float *values);
