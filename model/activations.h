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

typedef enum {
    KEEP_NOTHING, // scoring
    KEEP_KEYS,    // sampling: each layer has its own KV pages
    KEEP_INPUTS,  // training that computes each layer again in backward, to the same bits
    KEEP_ALL,     // training
} Retention;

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
