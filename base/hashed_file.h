// A file that is held open, with a hash of all its bytes. Moving, deleting or replacing it changes nothing
// for its holder, and writing into it is found out.
#pragma once

#include "base/fail.h"

#include <stdint.h>

typedef struct {
    char *path;
    int descriptor; // -1 if there is no regular file at the path
    // Of its inode, size and times. Hosts that share the file see one stamp, and a write changes it.
    uint64_t stamp;
    bool has_hash;
    uint64_t hash; // XXH3
} HashedFile;

// Grows while any thread hashes, which shows that a process is not stuck.
extern _Atomic int64_t hashing_progress;

// A missing file is no failure. Close it either way.
bool hashed_file_open(HashedFile *file, const char *path, Error *error);
void hashed_file_close(HashedFile *file);

// Reads it through, unless it is missing or has its hash.
bool hashed_file_hash(HashedFile *file, Error *error);
// Refuses a file whose bytes are not those that were hashed. It reads them only if the stamp has changed.
bool hashed_file_check(HashedFile *file, Error *error);

// The three steps at once, for a file that must be there.
bool file_hash(const char *path, uint64_t *hash, Error *error);
