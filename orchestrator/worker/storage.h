// A trainer's part in saving, resuming and exporting a run. All trainers call these together.
#pragma once

#include "orchestrator/worker/roles.h"

// Loads the newest whole checkpoint and sets `*step` to its step, or, if the run has none, loads the
// model's files and sets it to 0.
bool storage_restore(Roles *roles, int32_t *step, Error *error);
bool storage_save(Roles *roles, int32_t step, Error *error);
bool storage_export(Roles *roles, Error *error);

// Refuses, before any work, an export that would fail at the end. Any rank may call it alone.
bool storage_check_export(const Job *job, const Assets *assets, Error *error);
