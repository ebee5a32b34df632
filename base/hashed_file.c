#include "base/hashed_file.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

_Atomic int64_t hashing_progress;

// The device is left out, since each host numbers its mounts in its own way.
static uint64_t stamp_of(int descriptor) {
    struct stat status = {0};
    fstat(descriptor, &status);
    const int64_t facts[] = {(int64_t)status.st_ino, status.st_size,        status.st_mtim.tv_sec,
                             status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    return XXH3_64bits(facts, sizeof facts);
}

bool hashed_file_open(HashedFile *file, const char *path, Error *error) {
    *file = (HashedFile){string_clone(path), -1};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        return file_error(error, path, "open");
    file->stamp = stamp_of(file->descriptor);
    return true;
}

void hashed_file_close(HashedFile *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
    *file = (HashedFile){.descriptor = -1};
}

static bool read_through(const HashedFile *file, uint64_t *hash, Error *error) {
    enum { PIECE_BYTES = 1 << 20 };
    char *piece = NEW(char, PIECE_BYTES);
    XXH3_state_t *state = XXH3_createState();
    REQUIRE(state && XXH3_64bits_reset(state) == XXH_OK);
    ssize_t size;
    for (off_t at = 0; (size = TEMP_FAILURE_RETRY(pread(file->descriptor, piece, PIECE_BYTES, at))) > 0;
         at += size) {
        XXH3_64bits_update(state, piece, (size_t)size);
        hashing_progress++;
    }
    bool ok = size == 0 || file_error(error, file->path, "read");
    *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    free(piece);
    return ok;
}

bool hashed_file_hash(HashedFile *file, Error *error) {
    if (file->descriptor < 0 || file->has_hash)
        return true;
    file->has_hash = read_through(file, &file->hash, error);
    return file->has_hash;
}

bool hashed_file_check(HashedFile *file, Error *error) {
    uint64_t stamp = file->has_hash ? stamp_of(file->descriptor) : file->stamp, hash;
    if (stamp == file->stamp)
        return true;
    if (!read_through(file, &hash, error))
        return false;
    if (hash != file->hash)
        return error_set(error, "%s: the file has changed since the job began", file->path);
    file->stamp = stamp;
    return true;
}

bool file_hash(const char *path, uint64_t *hash, Error *error) {
    HashedFile file;
    bool ok = hashed_file_open(&file, path, error) && hashed_file_hash(&file, error) &&
              (file.has_hash || error_set(error, "%s: no such file", path));
    *hash = file.hash;
    hashed_file_close(&file);
    return ok;
}
