// For LD_PRELOAD. Until the file MOCK_DISK_GATE exists, a write to a path that matches the pattern
// MOCK_DISK_FULL finds the disk full, and one that matches MOCK_DISK_SLOW waits.
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool matches(int descriptor, const char *variable) {
    const char *pattern = getenv(variable), *gate = getenv("MOCK_DISK_GATE");
    if (gate && access(gate, F_OK) == 0)
        return false;
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return pattern && readlink(link, path, sizeof path - 1) > 0 && fnmatch(pattern, path, 0) == 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    while (matches(descriptor, "MOCK_DISK_SLOW"))
        usleep(10000);
    if (!matches(descriptor, "MOCK_DISK_FULL"))
        return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}
