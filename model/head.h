// From hidden states to tokens and their scores, a chunk of rows at a time, so that logits take the same
// memory however long the texts are. A value head is the same GEMM, with a vocabulary of one.
//
// A shard has only its own columns of the logits. All shards get the same results, which are those of one.
#pragma once

#include "model/activations.h"

typedef struct {
    int32_t capacity;     // rows in a chunk
    void *hidden;         // operand [capacity, hidden] the chunk's rows
    float *logits;        // [capacity, this shard's stride]
    BlockSoftmax *blocks; // [capacity, all shards' blocks]
    void *inbox;          // with several shards: see head_shards.h
    float *values;        // of a value head: [capacity] on their way to or from the host
} Head;

// The chunk for scoring and training. It orders the sum of the head's gradient, so it follows from
// the model and the kind of device alone.
int32_t head_chunk_rows(const Model *model);

typedef enum { HEAD_SCORES, HEAD_SAMPLES } HeadUse;

Head head_allocate(const Model *model, int32_t capacity, HeadUse use, Arena *arena);

// The rows that the head works on.
typedef struct {
    const Activations *activations;
    const int32_t *rows; // [count] on the device: of Activations.hidden
    int32_t count;
} HeadChunk;

// Scores a token for each row. The logits that it returns are for logits_backward, if it keeps them.
Logits head_score(const Model *model, const Head *head, HeadChunk chunk, float temperature,
                  const int32_t *tokens, TokenScore *scores, bool keeps_logits);

enum { SAMPLED_BYTES = sizeof(TokenScore) + sizeof(int32_t) }; // of a row

// Picks a token for each row by its random bits. `scores` gets their scores, and right after those the
// tokens.
void head_sample(const Model *model, const Head *head, HeadChunk chunk, float temperature, Truncation keep,
                 const uint64_t *draws, TokenScore *scores);

// Of a value head. `values` is host memory [count].
void head_values(const Model *model, const Head *head, HeadChunk chunk, float *values);
