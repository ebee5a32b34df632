// What a worker keeps on disk: its trained parts, their way back from a checkpoint, and the export.
#pragma once

#include "comm/world.h"
#include "model/files/export.h"
#include "orchestrator/worker/worker.h"
#include "reshard/checkpoint/part.h"

enum { MAX_TRAINED_PARTS = 2 };

// Fills in the parts of which this worker holds a share, and returns their number. A spare has none.
int32_t storage_parts(Worker *worker, TrainedPart parts[MAX_TRAINED_PARTS]);

// All ranks call it, and get the same result. It loads the newest checkpoint that is whole on all of them,
// and sets `*step` to its step; if the run has none, it loads the model's files and sets it to 0. On rank 0,
// `*state` becomes the controller's saved state, or NULL, for the caller to release.
bool storage_restore(World *world, Worker *worker, int32_t *step, json_t **state, Error *error);

// All trainers take each stage.
bool storage_export(Worker *worker, ExportStage stage, bool sampler_rounded, OnProgress on_progress,
                    Error *error);
// Refuses, before any work, an export that would fail at the end. Any rank may call it alone.
bool storage_check_export(const Job *job, const Assets *assets, Error *error);
