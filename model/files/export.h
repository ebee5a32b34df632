// Writes a model as a Hugging Face folder, or its adapters as a PEFT folder.
#pragma once

#include "model/files/export_folder.h"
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

typedef enum {
    EXPORT_BEGIN,
    EXPORT_WRITE_SHARES,
    EXPORT_ASSEMBLE,
    EXPORT_CONVERT_ADAPTERS,
    EXPORT_COMMIT,
    EXPORT_STAGES
} ExportStage;

// Each member of the master's layout takes a stage before any takes the next. None waits for another in here,
// where a slow disk would look like a lost peer. After a failure, one process calls export_folder_abandon.
bool model_export_stage(const ModelExport *export, ExportStage stage, const char *folder, Error *error);
// All stages, for a process that needs no other.
bool model_export(const ModelExport *export, const char *folder, Error *error);
