// Writes a model as a Hugging Face folder, or its adapters as a PEFT folder.
#pragma once

#include "model/files/export_folder.h"
#include "model/files/export_spec.h"

typedef enum {
    EXPORT_BEGIN,
    EXPORT_WRITE_SHARES,
    EXPORT_ASSEMBLE,
    EXPORT_CONVERT_ADAPTERS,
    EXPORT_COMMIT,
    EXPORT_STAGES
} ExportStage;

// Each member of the master's mesh takes a stage before any takes the next. None waits for another in here,
// where a slow disk would look like a lost peer. After a failure, one process calls export_folder_abandon.
bool model_export_stage(const ModelExport *export, ExportStage stage, const char *folder, Error *error);
// All stages, for a process that needs no other. It refuses a folder that another such call is writing.
bool model_export(const ModelExport *export, const char *folder, Error *error);
