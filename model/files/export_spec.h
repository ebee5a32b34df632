// What an export is made from, and in which form.
#pragma once

#include "model/files/source.h"
#include "model/files/tensor_writer.h"

typedef struct {
    const ModelSource *source;
    Dtype dtype;
    const Shards *master; // fp32: the trained tensors, which are the adapters if the source has any
    // Either may be NULL. The first stands in for a NULL `master`, and writes those tensors as `to`. Member 0
    // calls the second last, with the folder in the making.
    bool (*copy_master)(void *context, const TensorSet *to, Error *error);
    bool (*add_files)(void *context, const char *folder, Error *error);
    void *context;
    OnProgress on_progress;

    // For a source with adapters.
    bool merges;           // a whole model, in place of PEFT's files
    uint64_t seed;         // of its weights, if they are random
    const char *base_name; // the hub name or the absolute folder that PEFT's config points to
} ModelExport;
