// Whole files and folders. Every error names the path.
#pragma once

#include "base/buffer.h"

bool file_exists(const char *path);
bool folder_exists(const char *path);

// Appends the file's bytes to `out`.
bool file_read(const char *path, Buffer *out, Error *error);
// After a crash the file is either as it was or whole.
bool file_write_atomic(const char *path, const void *bytes, size_t size, Error *error);
// Renames a file or a folder, and syncs the folder that holds the new name.
bool path_commit(const char *from, const char *to, Error *error);

// Makes missing parents too.
bool folder_create(const char *path, Error *error);
// Removes a file, or a folder with all that it holds. A missing one is no error.
bool path_remove(const char *path, Error *error);

// The caller frees these. An absolute `name` stands alone.
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);
// PATH.TAG.partial, which no other process on any host will choose: for a file that is to become `path`.
char *path_private(const char *path);
// A file that comes with the program, in its build folder or where it is installed. NULL if it is missing.
char *path_installed(const char *name);
