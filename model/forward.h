// The one forward pass, for decode, prefill, scoring and training.
#pragma once

#include "model/activations.h"
#include "model/batch_builder.h"

// Copies the batch to the device.
Batch model_stage(const Model *model, const Activations *activations, const BatchBuilder *builder);

// Ends at Activations.hidden.
void model_forward(const Model *model, const Activations *activations, const Batch *batch);

// Whether every product of the forward pass gives a row the same bits in any batch up to `rows`.
bool model_is_batch_invariant(const Model *model, int32_t rows);

// The rest is shared with the backward pass.

// A layer's operations, with their weights and inputs.
typedef struct {
    Norm attention_norm, ffn_norm;
    Rope rope;
    Attention attention;
    Sequel swiglu;
    Projection qkv, out, gate_up, down;
} LayerSteps;

LayerSteps layer_steps(const Model *model, const Activations *activations, int32_t layer, int32_t rows);
Norm final_norm(const Model *model, const Activations *activations, int32_t rows);

// All of a layer up to its last product, whose result backward does not need.
void layer_forward_inner(const Model *model, const LayerSteps *steps, const LayerActivations *values,
                         const Batch *batch);
