// Writes a model as a Hugging Face folder, or its adapters as a PEFT folder.
#pragma once

#include "model/files/source.h"

// The fp32 weights that one process holds at a time, where it goes through a whole model.
enum { EXPORT_SLICE_BYTES = 256 << 20 };

typedef struct {
    const ModelSource *source;
    Dtype dtype;
    const Shards *master; // fp32: the trained tensors, which are the adapters if the source has any
    // Either may be NULL. The first stands in for a NULL `master`, and writes those tensors as the files of
    // WEIGHTS_STEM. Member 0 calls the second last, with the folder in the making.
    bool (*copy_master)(void *context, const char *folder, Dtype dtype, Error *error);
    bool (*add_files)(void *context, const char *folder, Error *error);
    void *context;

    // For a source with adapters.
    bool merges;           // a whole model, in place of PEFT's files
    uint64_t seed;         // of its weights, if they are random
    const char *base_name; // the hub name or the absolute folder that PEFT's config points to
} ModelExport;

// Collective, with the same result on all members. The folder appears whole or not at all, and replaces
// an older one only then.
bool model_export(const ModelExport *export, Group *group, const char *folder, Error *error);

// Refuses a `folder` that model_export will not replace: the source's own, or one that holds something
// other than a model. A job can so find out before it trains.
bool model_export_check(const ModelSource *source, const char *folder, Error *error);

// Refuses a `folder` that holds anything that no export writes, which replacing it would lose.
bool model_export_check_contents(const char *folder, Error *error);
