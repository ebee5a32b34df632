// Where a forward pass puts its values. The pass has no modes: what it keeps follows from which
// layers were given the same memory.
#pragma once

#include "model/sublayer.h"

// What a pass leaves behind.
typedef struct {
    bool kv;     // each layer has its own KV pages
    bool inputs; // and all else that backward reads,
    int32_t
        recomputed; // but for this many layers from the first on, which it computes again to the same bits
    // NULL, or a batch may be a slice of a micro-batch, and this says which. Then even a recomputed layer
    // keeps KV.
    const Slices *slices;
} Retention;

#define KEEP_NOTHING ((Retention){0})                          // scoring
#define KEEP_ALL_BUT(layers) ((Retention){true, true, layers}) // training

// The recomputed layers share the memory of the first that is not, so the last layer never is.
static inline int32_t most_recomputed(const ModelConfig *config) {
    return config->layers - 1;
}

typedef struct {
    BatchLimits limits;
    Retention retention;
    Sublayer *sublayers;
    int32_t count;
    int64_t low_rank_width; // the most of any projection
    SumScratch sums;
    void *hidden;  // operand [rows, hidden] the result, after the final norm
    void *staging; // the batch
} Activations;

// `slots` is the size of a KV cache, in tokens. The model must stay where it is.
Activations activations_allocate(const Model *model, BatchLimits limits, Retention retention, int64_t slots,
                                 Arena *arena);
void activations_free(Activations *activations);

// Memory for this shard's own rows of the residual stream.
float *take_stream(const Model *model, BatchLimits limits, Arena *arena);

// The bytes of one slot, over all layers.
size_t activations_slot_bytes(const Model *model);
