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
    MicroBatch micro;        // the one in hand,
    Slices *slices;          // how it is cut,
    PackedBatch packed;      // the slice in hand,
    Batch batch;             // and its staged copy
} Scorer;

// Rises with each pass of this process: a micro-batch of many slices may take longer than a job's `timeout`.
extern _Atomic int64_t scorer_passes;

// `length` bounds a prompt and its completion together. The scorer keeps nothing in its memory
// between micro-batches.
Scorer scorer_allocate(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                       Arena *arena);
void scorer_free(Scorer *scorer);

// One number for each completion token of the micro-batch, in order, with 0 for given tokens. A
// token's value is that of the text before it. The caller frees the array. Replicas with sharded weights
// all call it together, with the most waves that any needs; the micro-batch may then be empty.
float *scorer_score(Scorer *scorer, MicroBatch micro, int32_t least_waves, float temperature);

// The steps of scorer_score, for the trainer. They count sampled tokens only.

// All members of `team` call it for a long micro-batch. It may be NULL.
void scorer_begin(Scorer *scorer, MicroBatch micro, Group *team, int32_t least_waves);
// Takes all waves forward, and leaves the last in hand. `numbers` is NULL, or zeros that get those of all
// slices.
void scorer_forward(Scorer *scorer, float temperature, float *numbers);
// Takes an earlier wave forward again.
void scorer_repeat(Scorer *scorer, int32_t wave);

static inline bool scorer_is_idle(const Scorer *scorer) {
    return slice_of_member(scorer->slices, slices_member(scorer->slices)) < 0;
}

// Of the slice in hand, as are those below.
static inline int32_t scorer_tokens(const Scorer *scorer) {
    return (int32_t)scorer->packed.rows.count;
}

HeadChunk scorer_rows(const Scorer *scorer, int32_t first, int32_t count);
// Fills `scores` for `count` tokens from `first` on: at most the head's capacity.
Logits scorer_chunk(const Scorer *scorer, int32_t first, int32_t count, float temperature);
// The caller frees the array.
TokenScore *scorer_download(const Scorer *scorer, int32_t first, int32_t count);
void scorer_download_logprobs(const Scorer *scorer, float *logprobs, int32_t first, int32_t count);
