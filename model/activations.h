// Where a forward pass puts its values. The pass has no modes: what it keeps follows from which
// layers were given the same memory.
#pragma once

#include "model/projection.h"

typedef struct {
    float *x;                      // [rows, hidden] the residual stream as it enters
    void *normed;                  // operand [rows, hidden]
    void *qkv;                     // operand [rows, heads + 2 kv_heads, head_dim]
    void *q;                       // operand [rows, heads, head_dim]
    KvCache kv;                    // this batch's keys and values, among any earlier ones
    void *attended;                // operand [rows, heads, head_dim]
    float *log_sum;                // [rows, heads]
    float *middle;                 // [rows, hidden] the stream after attention
    void *ffn_normed;              // operand [rows, hidden]
    void *gate_up;                 // operand [rows, 2, ffn]
    void *gated;                   // operand [rows, ffn]
    float *y;                      // [rows, hidden] the stream as it leaves: the next layer's x
    void *reduced[LAYER_PRODUCTS]; // see Projection
} LayerActivations;

// What a pass leaves behind.
typedef struct {
    bool keys;   // each layer has its own KV pages
    bool inputs; // and all else that backward reads,
    int32_t
        recomputed; // but for this many layers from the first on, which it computes again to the same bits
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
    LayerActivations *layers;
    void *hidden; // operand [rows, hidden] the result, after the final norm
    float *wide;  // see Projection
    SumScratch sums;
    void *staging; // the batch
} Activations;

// `slots` is the size of a KV cache, in tokens.
Activations activations_place(const Model *model, BatchLimits limits, Retention retention, int64_t slots,
                              Arena *arena);
void activations_free(Activations *activations);

// The bytes of one slot, over all layers.
size_t activations_slot_bytes(const Model *model);
