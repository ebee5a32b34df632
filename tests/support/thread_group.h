// A group of threads on host memory, as strict as the contract of a Group allows: data moves only
// while both ends are in `finish`, one exchange after another. Sizes that differ, a deadlock and a
// transfer that is never finished are fatal.
#pragma once

#include "comm/group.h"

// Calls `member` on `size` threads, and returns when all have. Closing their groups is optional.
void thread_group_run(int32_t size, void (*member)(Group *group, void *context), void *context);
