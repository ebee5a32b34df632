#include "model/files/export_folder.h"

#include "base/log.h"
#include "model/files/folder.h"
#include "model/files/tensor_shares.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// All but the names that NFS gives to removed files that are still open.
#define ENTRIES "!(.nfs[0-9a-f]*)"

static bool is_exported(const char *name) {
    static const char *const patterns[] = {
        CONFIG_FILE, WEIGHTS_FILE, WEIGHTS_STEM "-[0-9]*-of-*[0-9].safetensors", WEIGHTS_INDEX,
        ADAPTER_CONFIG_FILE, ADAPTER_FILE, TEMPLATES_FOLDER,
        // While it is being made.
        PIECE_PATTERN, STORED_ADAPTERS_STEM ".safetensors", "*.[0-9a-f]*" PARTIAL_SUFFIX};
    bool found = false;
    for (size_t i = 0; i < LENGTH(patterns); i++)
        found |= fnmatch(patterns[i], name, 0) == 0;
    for (size_t i = 0; i < LENGTH(COMPANION_FILES); i++)
        found |= strcmp(COMPANION_FILES[i], name) == 0;
    return found;
}

static bool is_empty(const char *folder) {
    Words names;
    bool empty = folder_list(&names, folder, ENTRIES, &(Error){0}) && names.count == 0;
    words_free(&names);
    return empty;
}

bool model_export_check(const ModelSource *source, const char *folder, Error *error) {
    struct stat target, origin;
    if (stat(folder, &target) != 0)
        return true;
    if (source->folder && stat(source->folder, &origin) == 0 && origin.st_dev == target.st_dev &&
        origin.st_ino == target.st_ino)
        return error_set(error, "%s: an export would replace the model that it started from", folder);
    if (is_empty(folder) || (folder_holds(folder, CONFIG_FILE) && folder_holds_weights(folder)) ||
        (folder_holds(folder, ADAPTER_CONFIG_FILE) && folder_holds(folder, ADAPTER_FILE)))
        return true;
    return error_set(error, "%s: it exists and is not a model's folder, so an export will not replace it",
                     folder);
}

bool model_export_check_contents(const char *folder, Error *error) {
    Words names;
    folder_list(&names, folder, ENTRIES, &(Error){0}); // model_export_check refuses what is no folder
    bool ok = true;
    for (size_t i = 0; ok && i < names.count; i++)
        ok = is_exported(names.items[i]) ||
             error_set(error, "%s: it holds %s, which no export writes; choose a new or empty folder", folder,
                       names.items[i]);
    words_free(&names);
    return ok;
}

static char *with_suffix(const char *folder, const char *suffix) {
    size_t size = strlen(folder);
    while (size > 1 && folder[size - 1] == '/')
        size--;
    return string_format("%.*s%s", (int)size, folder, suffix);
}

bool export_folder_lock(DiskFile *lock, const char *folder, Error *error) {
    if (!folder_create_parent(folder, error))
        return false;
    char *path = with_suffix(folder, PARTIAL_SUFFIX ".lock");
    bool ok = disk_open(lock, path, O_RDWR | O_CREAT, error);
    struct stat status;
    // A file system without locks fails in another way. A file with no name is that of a holder who has just
    // left.
    if (ok && ((flock(lock->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
               (fstat(lock->descriptor, &status) == 0 && status.st_nlink == 0)))
        ok = error_set(error, "%s: another export is writing this folder", folder);
    if (!ok)
        disk_close(lock);
    free(path);
    return ok;
}

void export_folder_unlock(DiskFile *lock) {
    unlink(lock->path);
    disk_close(lock);
}

char *export_folder_partial(const char *folder) {
    return with_suffix(folder, PARTIAL_SUFFIX);
}

static bool retire_entry(const char *old, const char *name, const char *folder, Error *error) {
    char *from = path_join(old, name), *to = path_join(folder, name);
    struct stat status;
    bool ok = true;
    if (is_exported(name))
        ok = path_remove(from, error);
    else if (lstat(to, &status) == 0)
        ok = error_set(error, "%s: it would replace %s; move or remove one of them", from, to);
    else if (folder_exists(folder))
        ok = path_commit(from, to, error);
    free(to);
    free(from);
    return ok;
}

// Removes an export's files from `old`, and moves the user's to `folder`. While there is none, they stay.
static bool retire(const char *old, const char *folder, Error *error) {
    struct stat status;
    if (lstat(old, &status) != 0)
        return true;
    if (S_ISLNK(status.st_mode)) // what it leads to is not ours
        return path_remove(old, error);
    Words names;
    bool ok = folder_list(&names, old, ENTRIES, error);
    for (size_t i = 0; i < names.count; i++)
        ok &= retire_entry(old, names.items[i], folder, error);
    words_free(&names);
    rmdir(old); // fails if anything stays
    return ok;
}

bool export_folder_begin(const char *folder, Error *error) {
    char *partial = export_folder_partial(folder), *replaced = with_suffix(folder, REPLACED_SUFFIX);
    bool ok = retire(partial, folder, error) && (!folder_exists(folder) || retire(replaced, folder, error)) &&
              folder_create(partial, error);
    free(replaced);
    free(partial);
    return ok;
}

void export_folder_abandon(const char *folder) {
    char *partial = export_folder_partial(folder);
    Error error;
    folder_refresh(partial);
    if (!retire(partial, folder, &error))
        log_warning("%s", error.message);
    free(partial);
}

bool export_folder_commit(const char *folder, Error *error) {
    char *partial = export_folder_partial(folder), *target = with_suffix(folder, "");
    bool ok = folder_replace(partial, target, error);
    if (ok) // the partial folder is now the older export
        export_folder_abandon(folder);
    free(target);
    free(partial);
    return ok;
}
