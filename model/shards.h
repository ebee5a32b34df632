// One device's part of a model-shaped set of tensors: weights, gradients or optimizer state.
#pragma once

#include "base/arena.h"
#include "model/box.h"

typedef struct {
    Device *device;
    const ParamTable *table;
    Mesh mesh;
    int32_t member;
    Dtype dtype;
    void **data; // [table->count] each tensor's box, dense, on the device
} Shards;

// The tensors have no memory until they are placed.
Shards shards_create(Device *device, const ParamTable *table, Mesh mesh, int32_t member, Dtype dtype);
void shards_free(Shards *shards);

// Gives a block's tensors one run of memory, in table order.
void shards_allocate_block(Shards *shards, int32_t block, Arena *arena);
void shards_allocate(Shards *shards, Arena *arena);
// Gives the same memory to blocks first, first + step, and so on.
void shards_overlay_blocks(Shards *shards, int32_t first, int32_t step, Arena *arena);
// Places them in new host memory, which the caller frees.
char *shards_allocate_on_host(Shards *shards);

static inline Box shards_box(const Shards *shards, int32_t param) {
    return mesh_box(shards->mesh, shards->member, &shards->table->params[param]);
}

// A block's tensor of this kind, or NULL if the model has none.
void *shards_find(const Shards *shards, int32_t block, int32_t kind);

// This member's share of the hash of fp32 tensors, or of byte floats. The shares of a partitioned layout add
// up, modulo 2^64, to a hash that no layout changes. `stats` is device memory to work in.
uint64_t shards_hash(const Shards *shards, TensorStats *stats);
