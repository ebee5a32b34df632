// Reading and writing at offsets, and whole JSON files. Every error names the path.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

typedef struct {
    char *path;
    int descriptor;
} DiskFile;

// `flags` are those of open(2). The file must be closed even if this fails.
bool disk_open(DiskFile *file, const char *path, int flags, Error *error);
void disk_close(DiskFile *file);

// All of the bytes, or an error.
bool disk_read(const DiskFile *file, void *bytes, size_t size, int64_t offset, Error *error);
bool disk_write(const DiskFile *file, const void *bytes, size_t size, int64_t offset, Error *error);
bool disk_sync(const DiskFile *file, Error *error);
// Syncs and closes what was written. A network file system may report a failed write only at either.
bool disk_finish(DiskFile *file, Error *error);

// An object of at most 64 MiB and JSON_MAX_VALUES, which the caller releases, or NULL.
json_t *disk_read_json(const char *path, Error *error);
// Indented, atomic and synced.
bool disk_write_json(const char *folder, const char *name, const json_t *json, Error *error);
