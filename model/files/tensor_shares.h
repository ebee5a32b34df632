// Writes tensors that the members of a mesh hold in parts. Each member writes its share of each file as a
// private piece. Once all have, each file's owner assembles it from those, and removes them. Neither step
// waits for another member, and a mesh's only member writes the files themselves in the first.
#pragma once

#include "model/files/tensor_writer.h"
#include "model/shards.h"

// For fnmatch.
#define PIECE_PATTERN "*.safetensors.piece-*"

// The shards are partitioned, and fp32 or byte floats. With no device they lie in host memory.
bool tensor_share_write(const TensorSet *set, const Shards *from, Error *error);
// `mesh` is that of the shards.
bool tensor_shares_assemble(const TensorSet *set, Mesh mesh, FileOwner owner, Error *error);
