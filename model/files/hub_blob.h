// Brings one file into the hub's cache. Each process downloads to a name of its own, and renames that once
// it has the hub's hash, so nothing depends on locks that a shared file system may keep to one host.
#pragma once

#include "base/download.h"

typedef struct {
    DownloadRequest request;
    char *etag; // SHA-256 for a large file, and git's SHA-1 for a small one
    int64_t size;
} HubBlob;

// Does nothing if `path` is there. `lock` is a file at which processes queue, to save downloads.
bool hub_blob_fetch(const HubBlob *blob, const char *path, const char *lock, Error *error);
