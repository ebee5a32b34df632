// The one forward pass, for decode, prefill, scoring and training.
#pragma once

#include "model/activations.h"
#include "model/batch_builder.h"

// Copies the batch to the device.
Batch model_stage(const Model *model, const Activations *activations, const BatchBuilder *builder);

// Ends at Activations.hidden.
void model_forward(const Model *model, const Activations *activations, const Batch *batch);

// The rest is shared with the backward pass.

// Brings back what backward reads of a layer, from its input.
void layer_recompute(const Activations *activations, const Batch *batch, int32_t layer);
Norm final_norm(const Model *model, const Activations *activations, int32_t rows);
