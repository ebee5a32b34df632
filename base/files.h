// Whole files and folders. Every error names the path.
#pragma once

#include "base/buffer.h"
#include "base/words.h"

// What has the first suffix is never whole. A folder with the second is whole, and was being replaced: it
// outlives its successor's arrival only if the process dies in between.
#define PARTIAL_SUFFIX ".partial"
#define REPLACED_SUFFIX ".replaced"

// Reads "PATH: cannot ACTION: " and the cause in errno. Like error_set, it is false.
#define file_error(...) (file_error_format(__VA_ARGS__), error_result())
void file_error_format(Error *error, const char *path, const char *action);

bool file_exists(const char *path);
bool folder_exists(const char *path);
bool folder_holds(const char *folder, const char *file);
// 0 if there is none.
int64_t file_size(const char *path);
// The names that match an extended pattern of fnmatch. A missing folder has none. Free them with words_free.
bool folder_list(Words *names, const char *folder, const char *pattern, Error *error);
// Makes this host forget the names that it has cached in a folder and its parent, present or missing. Call it
// before using what another host has just made.
void folder_refresh(const char *folder);

// Appends the file's bytes to `out`.
bool file_read(const char *path, Buffer *out, Error *error);
// After a crash the file is either as it was or whole.
bool file_write_atomic(const char *path, const void *bytes, size_t size, Error *error);
// Renames a file or a folder, and syncs the folder that holds the new name.
bool path_commit(const char *from, const char *to, Error *error);
// Syncs the folder `partial`, and puts it in the place of `folder`. Whatever that held ends up in `partial`.
bool folder_replace(const char *partial, const char *folder, Error *error);

// Makes missing parents too.
bool folder_create(const char *path, Error *error);
bool folder_create_parent(const char *path, Error *error);
// Removes a file, or a folder with all that it holds. A missing one is no error.
bool path_remove(const char *path, Error *error);

// A number that no other process, on any host, will draw.
uint64_t unique_tag(void);

// The caller frees these. An absolute `name` stands alone.
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);
// PATH.TAG.partial, with a unique tag: for a file that is to become `path`.
char *path_private(const char *path);
// A file that comes with the program, in its build folder or where it is installed. NULL if it is missing.
char *path_installed(const char *name);
