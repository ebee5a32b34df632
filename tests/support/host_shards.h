// Shards with a CPU device and memory of their own, which a test may read and write directly.
#pragma once

#include "model/shards.h"

// The memory starts out as NaN. With bf16 the device has that operand type, as a GPU has, but only
// for moving and narrowing values.
Shards host_shards_create(const ParamTable *table, Mesh mesh, int32_t member, Dtype dtype);
void host_shards_free(Shards *shards);

// Gives each fp32 value a number that depends on `key` and its logical index.
void host_shards_fill(Shards *shards, uint64_t key);
// Whether the shards hold those numbers, rounded to `stored` and then to their own dtype.
bool host_shards_hold(const Shards *shards, uint64_t key, Dtype stored);
