// The log-probabilities of completions under a model. It is the whole of the reference role, and
// the first half of training.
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
Scorer scorer_place(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                    Arena *arena);
void scorer_free(Scorer *scorer);

// Sets each episode's reference_logprobs.
void scorer_score(Scorer *scorer, MicroBatch micro, float temperature);

// The steps of scorer_score, for the trainer. The first returns the number of completion tokens;
// the second fills `scores` for the chunk that begins at token `first`; the caller frees what the
// third returns.
int32_t scorer_forward(Scorer *scorer, MicroBatch micro);
Logits scorer_chunk(const Scorer *scorer, int32_t first, float temperature);
TokenScore *scorer_download(const Scorer *scorer);
