// For LD_PRELOAD. Until the file MOCK_DISK_GATE exists, a write to a path that matches the pattern
// MOCK_DISK_FULL finds the disk full, and one that matches MOCK_DISK_SLOW waits. One that matches
// MOCK_DISK_CRAWLING takes a quarter of a second, and one that matches MOCK_DISK_FULL_AT_CLOSE fails only
// then.
#include <errno.h>
#include <fcntl.h>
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

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    while (matches(descriptor, "MOCK_DISK_SLOW"))
        usleep(10000);
    if (matches(descriptor, "MOCK_DISK_CRAWLING"))
        usleep(250000);
    if (!matches(descriptor, "MOCK_DISK_FULL"))
        return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}

int close(int descriptor) {
    bool fails = matches(descriptor, "MOCK_DISK_FULL_AT_CLOSE") && (fcntl(descriptor, F_GETFL) & O_WRONLY);
    int result = (int)syscall(SYS_close, descriptor);
    if (!fails)
        return result;
    errno = ENOSPC;
    return -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
