// What a model makes of completions: log-probabilities, or with a value head, values. It is the whole
// of a frozen role, and the first half of training.
#pragma once

#include "model/head.h"
#include "trainer/packing.h"

typedef struct {
    const Model *model;
    Activations activations;
    Head head;
    int32_t *rows, *targets; // [micro_tokens] PackedBatch's, on the device
    TokenScore *scores;      // [micro_tokens]
    PackedBatch packed;      // the micro-batch in hand,
    Batch batch;             // and its staged copy
} Scorer;

// `length` bounds a prompt and its completion together. The scorer keeps nothing in its memory
// between micro-batches.
Scorer scorer_allocate(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                       Arena *arena);
void scorer_free(Scorer *scorer);

// One number for each completion token of the micro-batch, in order, with 0 for given tokens. A
// token's value is that of the text before it. The caller frees the array.
float *scorer_score(Scorer *scorer, MicroBatch micro, float temperature);

// The steps of scorer_score, for the trainer, but for the forward pass. They count sampled tokens only.
void scorer_stage(Scorer *scorer, MicroBatch micro);

static inline int32_t scorer_tokens(const Scorer *scorer) {
    return (int32_t)scorer->packed.rows.count;
}

HeadChunk scorer_rows(const Scorer *scorer, int32_t first, int32_t count);
// Fills `scores` for `count` tokens from `first` on: at most the head's capacity.
Logits scorer_chunk(const Scorer *scorer, int32_t first, int32_t count, float temperature);
// The caller frees the array.
TokenScore *scorer_download(const Scorer *scorer, int32_t first, int32_t count);
