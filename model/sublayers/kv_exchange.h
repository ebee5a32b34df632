// What attention passes between the slices of a micro-batch: keys and values to later slices, and their
// gradients back. A key's gradient is the sum of what each slice gives it, from the last slice down to its
// own.
#pragma once

#include "model/model.h"
#include "model/slices.h"

// Entries of d_kv: [the rows of one member's slices, entries, 2, head_dim].
typedef struct {
    float *sums;  // a layer's own
    float *inbox; // for each other member of the team
} KvGradients;

// In a slice, so many query heads share an entry of d_kv: the most that no TP parts.
int32_t kv_summed_heads(const Model *model);

float *kv_sums_allocate(const Model *model, const Slices *slices, Arena *arena);
// The floats of d_kv for any slice. `slices` may be NULL, here and below.
int64_t kv_gradient_size(const Model *model, const Slices *slices);
float *kv_inbox_allocate(const Model *model, const Slices *slices, Arena *arena);

// Once this slice's keys are written, brings those of the slices before it that the team computed.
void kv_exchange(const Model *model, const Slices *slices, KvCache kv);

// Takes d_kv as attention_backward leaves it, and returns the whole gradient of this slice's own keys.
float *kv_gradient_exchange(const Model *model, const Slices *slices, KvGradients memory, float *d_kv);
