// Cuts episodes into micro-batches, and lays one out as a Batch.
#pragma once

#include "base/episode.h"
#include "model/batch_builder.h"

// Neighbouring episodes that go through the model together.
typedef struct {
    Episode *episodes;
    int32_t count;
} MicroBatch;

typedef VECTOR(MicroBatch) MicroBatchList;

int64_t completion_tokens(MicroBatch micro);

// The cuts follow from the episodes and `micro_tokens` alone, since they order the gradient's sum.
// A group stays whole if it fits in one micro-batch; otherwise its prompt is repeated. Each episode
// must fit. The caller frees the list's items.
MicroBatchList pack_episodes(Episode *episodes, int32_t count, int32_t micro_tokens);

// The rows that these episodes take, with each group's prompt counted once.
int64_t packed_rows(const Episode *episodes, int32_t count);
BatchLimits packed_limits(int32_t micro_tokens, int32_t length);

// All zeros is an empty one.
typedef struct {
    BatchBuilder batch;
    VECTOR(int32_t) rows;    // for each sampled token, in order: the row that predicts it,
    VECTOR(int32_t) targets; // and the token
} PackedBatch;

void packed_fill(PackedBatch *packed, MicroBatch micro);
void packed_free(PackedBatch *packed);
