#include "model/files/together.h"

#include "base/files.h"
#include "base/memory.h"
#include "model/files/disk.h"

#include <fcntl.h>
#include <stdio.h>

bool together_agree(Group *group, bool ok, Error *error) {
    bool *scores = NEW(bool, group->size);
    group->ops->share(group, scores, &ok, sizeof ok);
    int32_t first = 0;
    while (first < group->size && scores[first])
        first++;
    free(scores);
    if (first == group->size)
        return true;
    Error mine = {0}, *all = NEW(Error, group->size);
    if (!ok)
        error_format(&mine, "%s", error->message);
    group->ops->share(group, all, &mine, sizeof mine);
    *error = all[first];
    free(all);
    return false;
}

static bool sync_folder(const char *path, Error *error) {
    DiskFile folder;
    bool ok = disk_open(&folder, path, O_RDONLY | O_DIRECTORY, error) && disk_sync(&folder, error);
    disk_close(&folder);
    return ok;
}

bool folder_replace(const char *partial, const char *folder, Error *error) {
    if (!sync_folder(partial, error))
        return false;
    char *parent = path_parent(folder), *replaced = string_format("%s" REPLACED_SUFFIX, folder);
    bool ok;
    if (!folder_exists(folder))
        ok = path_commit(partial, folder, error);
    else if (renameat2(AT_FDCWD, partial, AT_FDCWD, folder, RENAME_EXCHANGE) == 0)
        ok = sync_folder(parent, error);
    else // network file systems cannot exchange
        ok = path_remove(replaced, error) && path_commit(folder, replaced, error) &&
             path_commit(partial, folder, error);
    if (ok && folder_exists(replaced))
        ok = path_remove(partial, error) && path_commit(replaced, partial, error);
    free(replaced);
    free(parent);
    return ok;
}
