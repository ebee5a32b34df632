#include "base/processes.h"

#include "base/files.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

// Empty if it cannot be read, as when its process has just ended.
static Buffer read_entry(const char *folder, const char *name) {
    char *path = path_join(folder, name);
    Buffer text = {0};
    Error ignored;
    if (!file_read(path, &text, &ignored))
        buffer_truncate(&text, 0);
    free(path);
    return text;
}

static Buffer read_process_entry(pid_t pid, const char *name) {
    char *folder = string_format("/proc/%d", (int)pid);
    Buffer text = read_entry(folder, name);
    free(folder);
    return text;
}

static bool read_process(pid_t pid, ProcessEntry *process) {
    enum { PARENT_FIELD = 4, RESIDENT_FIELD = 24 };
    Buffer text = read_process_entry(pid, "stat");
    char *at = strrchr(buffer_text(&text), ')'); // the name before it may hold anything
    bool ok = at && strlen(at) > 3;
    if (ok) {
        *process = (ProcessEntry){pid, .state = at[2]};
        at += 3;
        process->parent = (pid_t)strtol(at, &at, 10);
        for (int field = PARENT_FIELD + 1; field <= RESIDENT_FIELD; field++)
            process->bytes = strtod(at, &at);
        process->bytes *= (double)sysconf(_SC_PAGESIZE);
    }
    buffer_free(&text);
    return ok;
}

ProcessList processes_list(void) {
    ProcessList list = {0};
    Words ids;
    folder_list(&ids, "/proc", "+([0-9])", &(Error){0});
    ProcessEntry process;
    for (size_t i = 0; i < ids.count; i++)
        if (read_process((pid_t)strtol(ids.items[i], NULL, 10), &process))
            PUSH(&list, process);
    words_free(&ids);
    return list;
}

// The list is no snapshot, so ids that were used again could form a cycle.
static void add_tree(const ProcessList *list, pid_t root, int depth_left, TreeUse *use) {
    for (size_t i = 0; i < list->count; i++) {
        const ProcessEntry *process = &list->items[i];
        if (process->pid == root) {
            use->is_running |= process->state == 'R' || process->state == 'D';
            use->bytes += process->bytes;
        } else if (process->parent == root && depth_left > 0) {
            add_tree(list, process->pid, depth_left - 1, use);
        }
    }
}

TreeUse processes_tree_use(const ProcessList *list, pid_t root) {
    TreeUse use = {0};
    add_tree(list, root, 16, &use);
    return use;
}

// The number after `label` in a file. NaN if there is none.
static double read_number(const char *folder, const char *name, const char *label) {
    Buffer text = read_entry(folder, name);
    const char *at = strstr(buffer_text(&text), label);
    char *end = NULL;
    double number = at ? strtod(at + strlen(label), &end) : NAN;
    if (at && end == at + strlen(label))
        number = NAN;
    buffer_free(&text);
    return number;
}

double processes_free_memory(void) {
    const char *container = "/sys/fs/cgroup";
    double host = 1024 * read_number("/proc", "meminfo", "MemAvailable:");
    double left = read_number(container, "memory.max", "") - read_number(container, "memory.stat", "anon ");
    return fmax(fmin(host, left), 0); // each passes over a NaN
}
