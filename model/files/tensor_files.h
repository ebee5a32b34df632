// A model-shaped set of tensors on disk: STEM.safetensors, or several files and their index,
// STEM.safetensors.index.json. Each member reads and writes its own boxes, in bounded pieces.
#pragma once

#include "comm/group.h"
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

#define TENSOR_FILE_BYTES INT64_C(5000000000)

// Told of each piece that is done, so that slow storage can be told from stuck storage. All zeros is none.
typedef struct {
    void (*call)(void *context);
    void *context;
} OnProgress;

// Writes and syncs one member's share of partitioned fp32 shards as `dtype`. It waits for nobody: the
// files are whole once every member has done so, in any order. A file ends before the tensor that would
// take it past `file_bytes`. Shards with no device lie in host memory.
bool tensor_files_write_share(const char *folder, const char *stem, const Shards *from, Dtype dtype,
                              int64_t file_bytes, OnProgress on_progress, Error *error);

// Collective: writes every member's share, and gives all the same result.
bool tensor_files_write(const char *folder, const char *stem, const Shards *from, Dtype dtype,
                        int64_t file_bytes, Group *group, Error *error);
