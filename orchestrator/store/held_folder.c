#include "orchestrator/store/held_folder.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_PROCESS "/proc/self/"

RunId run_id_draw(void) {
    RunId id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64 "%016" PRIx64, unique_tag(), unique_tag());
    return id;
}

// False if the file system cannot tell, which is no sign that the id has gone.
static bool read_id(const char *run, RunId *id) {
    *id = (RunId){0};
    char *path = path_join(run, RUN_ID_FILE);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_known =
        (file >= 0 && read(file, id->text, sizeof id->text - 1) >= 0) || errno == ENOENT || errno == ESTALE;
    id->text[strspn(id->text, "0123456789abcdef")] = '\0';
    if (file >= 0)
        close(file);
    free(path);
    return is_known;
}

RunId run_id_read(const char *run) {
    RunId id;
    read_id(run, &id);
    return id;
}

bool held_folder_open(HeldFolder *folder, const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return file_error(error, path, "open the run's folder");
    *folder = (HeldFolder){string_format(OWN_PROCESS "fd/%d", descriptor), descriptor};
    folder->id = run_id_read(folder->path);
    return true;
}

bool held_folder_join(HeldFolder *folder, const char *path, const char *id, Error *error) {
    folder_refresh(path);
    if (!held_folder_open(folder, path, error))
        return false;
    if (strcmp(folder->id.text, id) == 0)
        return true;
    held_folder_close(folder);
    return error_set(error, "%s: this is another folder than the one that the job began in", path);
}

void held_folder_close(HeldFolder *folder) {
    if (folder->path)
        close(folder->descriptor);
    free(folder->path);
    *folder = (HeldFolder){0};
}

void held_folder_lend(const char *own_path, char *path, size_t capacity) {
    if (strncmp(own_path, OWN_PROCESS, strlen(OWN_PROCESS)) == 0)
        snprintf(path, capacity, "/proc/%d/%s", (int)getpid(), own_path + strlen(OWN_PROCESS));
    else
        snprintf(path, capacity, "%s", own_path);
}

bool held_folder_set_id(HeldFolder *folder, RunId id, Error *error) {
    char *path = path_join(folder->path, RUN_ID_FILE), *line = string_format("%s\n", id.text);
    bool ok = file_write_atomic(path, line, strlen(line), error);
    folder->id = id;
    free(line);
    free(path);
    return ok;
}

bool held_folder_check(const HeldFolder *folder, Error *error) {
    RunId id;
    struct stat status;
    bool is_deleted = fstat(folder->descriptor, &status) == 0 && status.st_nlink == 0;
    bool is_other = folder->id.text[0] && read_id(folder->path, &id) && strcmp(id.text, folder->id.text) != 0;
    return (!is_deleted && !is_other) ||
           error_set(error, "%s: the run's folder has been deleted or replaced, so the job stops",
                     folder->path);
}
