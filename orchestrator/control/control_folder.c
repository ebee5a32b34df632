#include "orchestrator/control/control_folder.h"

#include "base/files.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const int folder_flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

static bool abandon(ControlFolder *folder, const char *cause, Error *error) {
    error_format(error, "%s: %s", folder->path, cause);
    control_folder_close(folder);
    return false;
}

bool control_folder_is_private(const ControlFolder *folder) {
    struct stat status;
    return lstat(folder->path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IRWXG | S_IRWXO));
}

bool control_folder_create(ControlFolder *folder, const char *run, Error *error) {
    *folder = (ControlFolder){path_join(run, "control"), -1};
    if ((mkdir(folder->path, S_IRWXU) != 0 && errno != EEXIST) ||
        (folder->descriptor = open(folder->path, folder_flags)) < 0 ||
        fchmod(folder->descriptor, S_IRWXU) != 0)
        return abandon(folder, strerror(errno), error);
    return control_folder_is_private(folder) ||
           abandon(folder, "it is another user's, or its file system cannot keep others out", error);
}

bool control_folder_open(ControlFolder *folder, const char *run, Error *error) {
    *folder = (ControlFolder){path_join(run, "control"), -1};
    folder->descriptor = open(folder->path, folder_flags);
    if (folder->descriptor >= 0 || errno == ENOENT || errno == ESTALE)
        return true;
    return abandon(folder, errno == EACCES ? "only the job's owner may reach it" : strerror(errno), error);
}

void control_folder_close(ControlFolder *folder) {
    if (folder->descriptor >= 0)
        close(folder->descriptor);
    free(folder->path);
    *folder = (ControlFolder){.descriptor = -1};
}

void control_folder_remove(ControlFolder *folder) {
    if (folder->path)
        rmdir(folder->path);
    control_folder_close(folder);
}

struct sockaddr_un control_folder_socket(const ControlFolder *folder) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_SOCKET,
             folder->descriptor);
    return address;
}

Ticket ticket_draw(void) {
    Ticket ticket;
    snprintf(ticket.text, sizeof ticket.text, "%016" PRIx64, unique_tag());
    return ticket;
}

static char *path_of(const ControlFolder *folder, const char *ticket, const char *suffix) {
    return string_format("%s/%s%s", folder->path, ticket, suffix);
}

bool control_folder_post(const ControlFolder *folder, const char *ticket, const char *suffix,
                         const json_t *content, Error *error) {
    char *path = path_of(folder, ticket, suffix), *text = json_dumps(content, JSON_COMPACT);
    bool ok = file_write_atomic(path, text, strlen(text), error);
    free(text);
    free(path);
    return ok;
}

bool control_folder_withdraw(const ControlFolder *folder, const char *ticket, const char *suffix) {
    char *path = path_of(folder, ticket, suffix);
    bool removed = remove(path) == 0;
    free(path);
    return removed;
}

bool control_folder_collect(const ControlFolder *folder, const char *ticket, const char *suffix, size_t most,
                            Buffer *content) {
    char *path = path_of(folder, ticket, suffix), chunk[4096];
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool exists = file >= 0 || errno != ENOENT;
    for (ssize_t size; file >= 0 && content->size <= most && (size = read(file, chunk, sizeof chunk)) > 0;)
        buffer_append(content, chunk, (size_t)size);
    if (file >= 0)
        close(file);
    free(path);
    return exists && control_folder_withdraw(folder, ticket, suffix);
}

static bool is_older(DIR *entries, const char *name, double age) {
    struct stat status;
    return age == 0 ||
           (fstatat(dirfd(entries), name, &status, 0) == 0 && difftime(time(NULL), status.st_mtime) >= age);
}

// Opening the folder anew is what makes a network file system look for news.
bool control_folder_find(const ControlFolder *folder, const char *suffix, double age, Ticket *ticket) {
    DIR *entries = opendir(folder->path);
    if (!entries)
        return false;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(entries));) {
        size_t length = strcspn(entry->d_name, ".");
        found = length < sizeof ticket->text && strcmp(entry->d_name + length, suffix) == 0 &&
                is_older(entries, entry->d_name, age);
        if (found)
            snprintf(ticket->text, sizeof ticket->text, "%.*s", (int)length, entry->d_name);
    }
    closedir(entries);
    return found;
}
