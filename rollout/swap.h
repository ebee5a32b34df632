// Moves KV pages between a device and host memory. A page lies scattered over layers and heads, so it is
// gathered on the device first, and crosses in one piece.
#pragma once

#include "model/activations.h"
#include "rollout/paged_cache.h"

typedef struct {
    const Model *model;
    const Sublayer *sublayers;
    int32_t count;
    void *staging;       // on the device: operand [a few pages, layers, kv_heads, PAGE_TOKENS, 2, head_dim]
    double page_seconds; // the quickest that a page has left so far, or 0
} Swap;

Swap swap_allocate(const Model *model, const Activations *activations, Arena *arena);
size_t swap_page_bytes(const Model *model);
// The swap must stay where it is.
PageMover swap_mover(Swap *swap);
