// The folder of a run's checkpoints, each a folder step-N. One process changes it; any may list it.
//
// A save is checkpoint_store_begin, then all files in checkpoint_store_partial, then checkpoint_store_commit,
// and last checkpoint_store_prune. At any moment of it, all that was whole before and is still wanted stays
// whole.
#pragma once

#include "reshard/checkpoint/manifest.h"

typedef struct {
    char *folder; // its own
    int64_t step; // by its name
} StoredCheckpoint;

typedef VECTOR(StoredCheckpoint) StoredCheckpointList;

// The committed checkpoints, newest first, by their names alone. A missing store has none. The list
// must be freed either way.
bool checkpoint_store_list(StoredCheckpointList *list, const char *store, Error *error);
void checkpoint_store_list_free(StoredCheckpointList *list);
// As manifest_read, and one of another step than its folder's name is damaged.
ManifestVerdict checkpoint_store_read(Manifest *manifest, const StoredCheckpoint *checkpoint, Error *error);

// Where a step's files are written. The caller frees the path.
char *checkpoint_store_partial(const char *store, int64_t step);
// Removes what interrupted saves have left, and makes that folder.
bool checkpoint_store_begin(const char *store, int64_t step, Error *error);
// Adds the manifest to files that are whole and synced, and makes them a checkpoint.
bool checkpoint_store_commit(const char *store, const Manifest *manifest, Error *error);
// Removes what failed saves have left, and all up to `step` but the newest `keep`, which is at least 1.
bool checkpoint_store_prune(const char *store, int64_t step, int32_t keep, Error *error);
// Renames the checkpoints after `step`, which a run could not resume from, so that none counts as kept.
bool checkpoint_store_set_aside(const char *store, int64_t step, Error *error);
