// The time limit of a group whose host does not wait for transfers: a thread that looks in on them.
#pragma once

#include "comm/group.h"

#include <cuda_runtime_api.h>

typedef struct Watchdog Watchdog;

// Watches exchanges on the calling thread's GPU. `ranks` names the group's members in messages.
Watchdog *watchdog_open(const int32_t *ranks, int32_t size, double time_limit);
// Has the thread call `check` ten times a second, while an exchange is under way.
void watchdog_poll(Watchdog *watchdog, void (*check)(void *context), void *context);
// Sleeps until the exchanges are over.
void watchdog_close(Watchdog *watchdog);

// Call these before and after an exchange, or a graph of them, is put on a stream that is not being captured.
// Its time runs from when the stream reaches it, and so also while the host is held up between the two calls.
void watchdog_begin(Watchdog *watchdog, cudaStream_t stream, const Transfer *transfers, int32_t count);
void watchdog_end(Watchdog *watchdog, cudaStream_t stream);
