// The safetensors format: the length of a JSON header, the header, then the tensors back to back.
#pragma once

#include "base/buffer.h"
#include "base/dtype.h"
#include "base/memory.h"
#include "model/files/disk.h"
#include "model/params.h"

enum { SAFETENSORS_MAX_RANK = 8 };

typedef struct {
    char *name;
    Dtype dtype;
    int32_t rank;
    int64_t shape[SAFETENSORS_MAX_RANK];
    int64_t offset, bytes; // from the start of the file
} StoredTensor;

typedef VECTOR(StoredTensor) StoredTensors;

// Lists the tensors in file order, if they fill the file exactly. The list must be freed either way.
bool safetensors_read_header(StoredTensors *tensors, const DiskFile *file, Error *error);
void safetensors_free(StoredTensors *tensors);

// Appends all that comes before the data of these tensors.
void safetensors_format_header(Buffer *out, const Param *params, int32_t count, Dtype dtype);

// The files that an index names, each once, as an array that the caller releases, or NULL. No name
// leads out of the index's folder.
json_t *safetensors_read_index(const char *path, Error *error);
