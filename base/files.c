#include "base/files.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static bool failed(Error *error, const char *path, const char *action) {
    return error_set(error, "%s: cannot %s: %s", path, action, strerror(errno));
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_read(const char *path, Buffer *out, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return failed(error, path, "open");
    char chunk[1 << 16];
    size_t size;
    do {
        size = fread(chunk, 1, sizeof chunk, file);
        buffer_append(out, chunk, size);
    } while (size == sizeof chunk);
    bool ok = !ferror(file) || failed(error, path, "read");
    fclose(file);
    return ok;
}

static bool write_synced(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wbe");
    if (!file)
        return false;
    bool ok = (size == 0 || fwrite(bytes, 1, size, file) == size) && fflush(file) == 0;
    ok = ok && fsync(fileno(file)) == 0;
    return fclose(file) == 0 && ok;
}

bool file_write_atomic(const char *path, const void *bytes, size_t size, Error *error) {
    char *partial = path_private(path);
    bool ok = write_synced(partial, bytes, size) || failed(error, path, "write");
    ok = ok && path_commit(partial, path, error);
    if (!ok)
        unlink(partial);
    free(partial);
    return ok;
}

bool path_commit(const char *from, const char *to, Error *error) {
    if (rename(from, to) != 0)
        return failed(error, to, "replace");
    char *parent = path_parent(to);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Some network file systems cannot sync a folder, and say so with EINVAL.
    bool ok = (folder >= 0 && (fsync(folder) == 0 || errno == EINVAL)) || failed(error, parent, "sync");
    if (folder >= 0)
        close(folder);
    free(parent);
    return ok;
}

bool folder_create(const char *path, Error *error) {
    char *prefix = string_clone(path);
    for (char *at = prefix; *at; at++) {
        if (*at != '/' || at == prefix)
            continue;
        *at = '\0';
        mkdir(prefix, 0777); // a failure here shows in the last mkdir
        *at = '/';
    }
    free(prefix);
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && folder_exists(path)))
        return true;
    return failed(error, path, "create the folder");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

bool path_remove(const char *path, Error *error) {
    enum { OPEN_FOLDERS = 16 };
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
        return true;
    return failed(error, path, "remove");
}

char *path_join(const char *folder, const char *name) {
    if (name[0] == '/' || folder[0] == '\0' || strcmp(folder, ".") == 0)
        return string_clone(name);
    return string_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

char *path_parent(const char *path) {
    char *copy = string_clone(path);
    char *parent = string_clone(dirname(copy));
    free(copy);
    return parent;
}

char *path_private(const char *path) {
    uint64_t tag; // processes on two hosts may share an id
    REQUIRE(getrandom(&tag, sizeof tag, 0) == sizeof tag);
    return string_format("%s.%016" PRIx64 ".partial", path, tag);
}

char *path_installed(const char *name) {
    // Beside the program in a build folder, above a test program, or where it is installed.
    static const char *const places[] = {"", "../", "../lib/baton/"};
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return NULL;
    char *folder = path_parent(program), *path = NULL;
    for (size_t i = 0; i < LENGTH(places) && !path; i++) {
        path = string_format("%s/%s%s", folder, places[i], name);
        if (!file_exists(path)) {
            free(path);
            path = NULL;
        }
    }
    free(folder);
    return path;
}
