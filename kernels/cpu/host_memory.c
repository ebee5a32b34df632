#include "kernels/cpu/host_memory.h"

#include "base/files.h"
#include "base/integers.h"
#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// The two versions of control groups.
typedef struct {
    const char *marker; // precedes the group's path in /proc/self/cgroup
    const char *root, *limit_file;
    const char *used_label; // in memory.stat; the page cache does not count, since it gives way
} Hierarchy;

static const Hierarchy hierarchies[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "anon "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
};

// The number after `label` at the start of a line, or `otherwise`.
static size_t read_number(const char *folder, const char *name, const char *label, size_t otherwise) {
    char *path = path_join(folder, name);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return otherwise;
    size_t number = otherwise, skip = strlen(label);
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, label, skip) != 0)
            continue;
        char *end = NULL;
        size_t parsed = strtoull(line + skip, &end, 10);
        if (end != line + skip)
            number = parsed;
        break;
    }
    fclose(file);
    return number;
}

// The least room in the group at `path` and in those above it.
static size_t room_in_group(const Hierarchy *hierarchy, const char *path) {
    char *folder = string_format("%s%s", hierarchy->root, path);
    size_t room = SIZE_MAX;
    while (strlen(folder) >= strlen(hierarchy->root)) {
        size_t limit = read_number(folder, hierarchy->limit_file, "", SIZE_MAX);
        size_t used = read_number(folder, "memory.stat", hierarchy->used_label, 0);
        room = SMALLER(room, limit > used ? limit - used : 0);
        *strrchr(folder, '/') = '\0';
    }
    free(folder);
    return room;
}

size_t host_memory_total(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

size_t host_memory_available(void) {
    size_t bytes = 1024 * read_number("/proc", "meminfo", "MemAvailable:", host_memory_total() / 1024);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return bytes;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        for (size_t i = 0; i < LENGTH(hierarchies); i++) {
            const char *marker = strstr(line, hierarchies[i].marker);
            size_t room =
                marker ? room_in_group(&hierarchies[i], marker + strlen(hierarchies[i].marker)) : bytes;
            bytes = SMALLER(bytes, room);
        }
    }
    fclose(groups);
    return bytes;
}
