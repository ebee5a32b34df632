// The folder of a run's checkpoints, each a folder step-N. One process changes it; any may list it.
//
// A save is shelf_begin, then all files in shelf_partial, then shelf_commit, and last
// shelf_prune. At any moment of it, all that was whole before and is still wanted stays whole.
#pragma once

#include "reshard/checkpoint/manifest.h"

typedef struct {
    char *folder; // its own
    int64_t step; // by its name
} Shelved;

typedef VECTOR(Shelved) ShelvedList;

// The committed checkpoints, newest first, by their names alone. A missing shelf has none. The list
// must be freed either way.
bool shelf_list(ShelvedList *list, const char *shelf, Error *error);
void shelf_list_free(ShelvedList *list);
// As manifest_read, and one of another step than its folder's name is damaged.
ManifestVerdict shelf_read(Manifest *manifest, const Shelved *checkpoint, Error *error);

// Where a step's files are written. The caller frees the path.
char *shelf_partial(const char *shelf, int64_t step);
// Removes what interrupted saves have left, and makes that folder.
bool shelf_begin(const char *shelf, int64_t step, Error *error);
// Adds the manifest to files that are whole and synced, and makes them a checkpoint.
bool shelf_commit(const char *shelf, const Manifest *manifest, Error *error);
// Removes what failed saves have left, and all up to `step` but the newest `keep`, which is at least 1.
bool shelf_prune(const char *shelf, int64_t step, int32_t keep, Error *error);
// Renames the checkpoints after `step`, which a run could not resume from, so that none counts as kept.
bool shelf_set_aside(const char *shelf, int64_t step, Error *error);
