// A run's folder, held by a descriptor. Paths within it lead to the same folder wherever that is moved, and
// never into another that takes its name.
#pragma once

#include "base/fail.h"

#include <stddef.h>

#define RUN_ID_FILE "run.id"
// The supervisor sets this variable for its ranks, once it knows which run is theirs.
#define RUN_ID_VARIABLE "BATON_RUN_ID"

// Empty in a folder that has none.
typedef struct {
    char text[33];
} RunId;

// All zeros holds nothing.
typedef struct {
    char *path; // for this process alone; messages show the folder's name in its place
    int descriptor;
    RunId id; // as it was when the folder was opened
} HeldFolder;

RunId run_id_draw(void);
RunId run_id_read(const char *run);

bool held_folder_open(HeldFolder *folder, const char *path, Error *error);
// Also refuses a folder with another id.
bool held_folder_join(HeldFolder *folder, const char *path, const char *id, Error *error);
void held_folder_close(HeldFolder *folder);
// Turns a hold's path into one that other processes of this user can follow, for as long as the hold lasts.
void held_folder_lend(const char *own_path, char *path, size_t capacity);

bool held_folder_set_id(HeldFolder *folder, RunId id, Error *error);
// Fails once the folder has been deleted or emptied, whatever has been put there since.
bool held_folder_check(const HeldFolder *folder, Error *error);
