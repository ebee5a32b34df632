// Hashes a job's files with all its ranks, so that each copy of a file is read once, and several at a time.
#pragma once

#include "base/hashed_file.h"
#include "base/memory.h"
#include "comm/world.h"

typedef VECTOR(HashedFile *) HashedFiles;

typedef enum {
    HASH_ALL,
    HASH_COPIES // only files of which ranks see different copies
} HashScope;

// All ranks call it, with lists of one length, and get the same result.
bool shared_hashes(World *world, const HashedFiles *files, HashScope scope, Error *error);
