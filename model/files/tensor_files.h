// A model-shaped set of tensors on disk: STEM.safetensors, or several files and their index,
// STEM.safetensors.index.json. Each member reads its own boxes, in bounded pieces.
#pragma once

#include "model/files/disk.h"
#include "model/shards.h"

typedef struct {
    int32_t file;
    Dtype dtype;
    int64_t offset; // from the start of the file
} TensorPlace;

// All zeros is a closed one.
typedef struct {
    DiskFile *files;
    int32_t count;
    TensorPlace *places; // [table->count]
} TensorFiles;

// Refuses files that do not hold exactly the table's tensors, whole and in their shapes. A tied
// head may stand in for the embedding, or repeat it. A failure leaves nothing to close.
bool tensor_files_open(TensorFiles *files, const char *folder, const char *stem, const ParamTable *table,
                       Error *error);
void tensor_files_close(TensorFiles *files);

// Converts to the shards' dtype where the stored one differs.
bool tensor_files_read(const TensorFiles *files, Shards *into, Error *error);
// The same for a box of one tensor, into host memory.
bool tensor_files_read_box(const TensorFiles *files, const ParamTable *table, int32_t param, Box box,
                           float *values, Error *error);
