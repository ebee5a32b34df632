// Cuts episodes into micro-batches, and lays one out as a Batch.
#pragma once

#include "base/episode.h"
#include "kernels/leaves.h"
#include "model/batch_builder.h"

// Neighbouring episodes that go through the model together.
typedef struct {
    Episode *episodes;
    int32_t count;
} MicroBatch;

typedef VECTOR(MicroBatch) MicroBatchList;

int64_t completion_tokens(MicroBatch micro);
int32_t sampled_tokens(MicroBatch micro);

// The cuts follow from the episodes and `micro_tokens` alone, since they decide how the gradient rounds.
// A group stays whole if it fits in one micro-batch; otherwise its prompt is repeated. An episode that does
// not fit opens a long micro-batch, of several slices, to which the next of its group may add `micro_tokens`
// rows. The caller frees the list's items.
MicroBatchList pack_episodes(Episode *episodes, int32_t count, int32_t micro_tokens);

// The rows that these episodes take, with each group's prompt counted once.
int64_t packed_rows(const Episode *episodes, int32_t count);
// The most that a micro-batch takes, where `length` bounds a prompt and its completion together.
int32_t packed_most_rows(int32_t micro_tokens, int32_t length);
// Of a slice.
BatchLimits packed_limits(int32_t micro_tokens, int32_t length);

// All zeros is an empty one.
typedef struct {
    BatchBuilder batch;
    VECTOR(int32_t) rows;    // for each sampled token, in order: the row that predicts it,
    VECTOR(int32_t) targets; // and the token
    int32_t earlier_tokens;  // the sampled tokens of earlier slices
} PackedBatch;

// Lays out a slice of the micro-batch's rows, which may be all of them.
void packed_fill(PackedBatch *packed, MicroBatch micro, Span slice);
void packed_free(PackedBatch *packed);
