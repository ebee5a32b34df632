// How much memory this process may use.
#pragma once

#include <stddef.h>

size_t host_memory_total(void);
// What the kernel could hand out without swapping, within the limits of the process's control groups.
size_t host_memory_available(void);
