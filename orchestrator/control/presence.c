#include "orchestrator/control/presence.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// The gap between the two allows for clocks that disagree.
enum { TOUCH_SECONDS = 2, STALE_SECONDS = 30 };

// The file reads "TICKET KERNEL", where this names the kernel that knows of the lock.
static char *this_kernel(void) {
    Buffer id = {0};
    Error unknown;
    file_read("/proc/sys/kernel/random/boot_id", &id, &unknown);
    return buffer_take(&id);
}

static bool sign(int file) {
    char *kernel = this_kernel();
    bool ok = ftruncate(file, 0) == 0 && dprintf(file, "%s %s", ticket_draw().text, kernel) > 0;
    free(kernel);
    return ok && fsync(file) == 0;
}

bool presence_take(Presence *presence, const ControlFolder *folder, const char *name, Error *error) {
    int file = openat(folder->descriptor, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    // A file system without locks fails in another way.
    bool is_held =
        file >= 0 && fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 && errno == EAGAIN;
    if (file >= 0 && !is_held && sign(file)) {
        *presence = (Presence){name, file, clock_now()};
        return true;
    }
    error_format(error, "%s/%s: %s", folder->path, name, is_held ? "another job holds it" : strerror(errno));
    if (file >= 0)
        close(file);
    return false;
}

void presence_renew(Presence *presence) {
    if (!presence->name || clock_now() - presence->touched_at < TOUCH_SECONDS)
        return;
    futimens(presence->file, NULL);
    presence->touched_at = clock_now();
}

void presence_drop(Presence *presence, const ControlFolder *folder) {
    if (!presence->name)
        return;
    // Closed first, since NFS keeps a removed file that is open under another name.
    close(presence->file);
    unlinkat(folder->descriptor, presence->name, 0);
    *presence = (Presence){0};
}

static bool is_alive(int file, const char *its_kernel, double age) {
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(file, F_OFD_GETLK, &lock) != 0)
        return age < STALE_SECONDS;
    char *kernel = this_kernel();
    bool is_local = *kernel && strcmp(kernel, its_kernel) == 0;
    free(kernel);
    return is_local ? lock.l_type != F_UNLCK : age < STALE_SECONDS;
}

Sighting presence_look(const ControlFolder *folder, const char *name) {
    Sighting sighting = {0};
    int file = openat(folder->descriptor, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return sighting;
    char text[128] = "";
    struct stat status;
    const size_t ticket_size = sizeof sighting.ticket.text;
    if (read(file, text, sizeof text - 1) >= (ssize_t)ticket_size && fstat(file, &status) == 0) {
        memcpy(sighting.ticket.text, text, ticket_size - 1);
        sighting.age = difftime(time(NULL), status.st_mtime);
        sighting.is_alive = is_alive(file, text + ticket_size, sighting.age);
    }
    close(file);
    return sighting;
}
