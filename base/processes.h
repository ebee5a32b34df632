// The host's processes and memory, as /proc tells of them.
#pragma once

#include "base/memory.h"

#include <sys/types.h>

typedef struct {
    pid_t pid, parent;
    char state;   // R for running, Z for ended but not reaped, and so on
    double bytes; // resident
} ProcessEntry;

typedef VECTOR(ProcessEntry) ProcessList;

// The caller frees its items. Empty if there is no /proc.
ProcessList processes_list(void);

// What a process uses, together with its descendants.
typedef struct {
    bool is_running; // or only held up by the disk
    double bytes;
} TreeUse;

TreeUse processes_tree_use(const ProcessList *list, pid_t root);

// The bytes that new processes could take, within the container's limit too.
double processes_free_memory(void);
