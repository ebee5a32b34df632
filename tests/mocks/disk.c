// For LD_PRELOAD. A write to a file whose path matches the pattern MOCK_DISK_FULL finds the disk full. One
// that matches MOCK_DISK_SLOW waits until the file MOCK_DISK_GATE exists.
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool matches(int descriptor, const char *variable) {
    const char *pattern = getenv(variable);
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return pattern && readlink(link, path, sizeof path - 1) > 0 && fnmatch(pattern, path, 0) == 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    const char *gate = getenv("MOCK_DISK_GATE");
    while (gate && matches(descriptor, "MOCK_DISK_SLOW") && access(gate, F_OK) != 0)
        usleep(10000);
    if (!matches(descriptor, "MOCK_DISK_FULL"))
        return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}
