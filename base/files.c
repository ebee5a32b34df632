#include "base/files.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

void file_error_format(Error *error, const char *path, const char *action) {
    error_format(error, "%s: cannot %s: %s", path, action, strerror(errno));
}

bool file_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_holds(const char *folder, const char *name) {
    char *path = path_join(folder, name);
    bool found = file_exists(path);
    free(path);
    return found;
}

int64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

bool folder_list(Words *names, const char *folder, const char *pattern, Error *error) {
    *names = (Words){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || file_error(error, folder, "list");
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
            words_add(names, entry->d_name, NULL);
    closedir(listing);
    return true;
}

bool file_read(const char *path, Buffer *out, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return file_error(error, path, "open");
    char chunk[1 << 16];
    size_t size;
    do {
        size = fread(chunk, 1, sizeof chunk, file);
        buffer_append(out, chunk, size);
    } while (size == sizeof chunk);
    bool ok = !ferror(file) || file_error(error, path, "read");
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
    bool ok = write_synced(partial, bytes, size) || file_error(error, path, "write");
    ok = ok && path_commit(partial, path, error);
    if (!ok)
        unlink(partial);
    free(partial);
    return ok;
}

static bool sync_folder(const char *path, Error *error) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Some network file systems cannot sync a folder, and say so with EINVAL.
    bool ok = (folder >= 0 && (fsync(folder) == 0 || errno == EINVAL)) || file_error(error, path, "sync");
    if (folder >= 0)
        close(folder);
    return ok;
}

static bool sync_parent(const char *path, Error *error) {
    char *parent = path_parent(path);
    bool ok = sync_folder(parent, error);
    free(parent);
    return ok;
}

bool path_commit(const char *from, const char *to, Error *error) {
    return rename(from, to) == 0 ? sync_parent(to, error) : file_error(error, to, "replace");
}

bool folder_replace(const char *partial, const char *folder, Error *error) {
    if (!sync_folder(partial, error))
        return false;
    char *replaced = string_format("%s" REPLACED_SUFFIX, folder);
    bool ok;
    if (!folder_exists(folder))
        ok = path_commit(partial, folder, error);
    else if (renameat2(AT_FDCWD, partial, AT_FDCWD, folder, RENAME_EXCHANGE) == 0)
        ok = sync_parent(folder, error);
    else // network file systems cannot exchange
        ok = path_remove(replaced, error) && path_commit(folder, replaced, error) &&
             path_commit(partial, folder, error);
    if (ok && folder_exists(replaced))
        ok = path_remove(partial, error) && path_commit(replaced, partial, error);
    free(replaced);
    return ok;
}

// NFS asks its server about whatever is opened, and drops a folder's cached names if it has changed.
void folder_refresh(const char *folder) {
    char *parent = path_parent(folder);
    const char *const paths[] = {parent, folder};
    for (size_t i = 0; i < LENGTH(paths); i++) {
        int descriptor = open(paths[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor >= 0)
            close(descriptor);
    }
    free(parent);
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
    return file_error(error, path, "create the folder");
}

bool folder_create_parent(const char *path, Error *error) {
    char *parent = path_parent(path);
    bool ok = folder_create(parent, error);
    free(parent);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

bool path_remove(const char *path, Error *error) {
    enum { OPEN_FOLDERS = 16 };
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
        return true;
    return file_error(error, path, "remove");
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

uint64_t unique_tag(void) {
    uint64_t tag;
    REQUIRE(TEMP_FAILURE_RETRY(getrandom(&tag, sizeof tag, 0)) == sizeof tag);
    return tag;
}

char *path_private(const char *path) {
    return string_format("%s.%016" PRIx64 PARTIAL_SUFFIX, path, unique_tag());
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
