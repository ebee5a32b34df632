// What a program sees inside bubblewrap.
#pragma once

#include "envs/sandbox/process.h"

// The kernel's limit on processes does not bind root, so a program never runs as the host's root.
typedef enum {
    ENTRY_AS_USER,   // through a user namespace
    ENTRY_AS_ROOT,   // without one; the command keeps only the right to change its user, and must do so
    ENTRY_AS_NOBODY, // for a root who may not make namespaces; the interpreter must be in reach of all users
} Entry;

// Appends the words that come before the command. `folders` are shown, read-only, beside the system's own.
// `folder_bytes` bounds each of /tmp and /dev/shm.
void bubblewrap_words(Words *words, Entry entry, const Words *folders, int64_t folder_bytes);

// The seccomp program that bubblewrap reads from CHANNEL_FILTER.
TextSpan bubblewrap_filter(void);
