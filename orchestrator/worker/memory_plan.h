// Fits a worker's roles into the memory there is, by dry runs of the code that places them.
#pragma once

#include "orchestrator/worker/worker.h"

// What offloaded bytes take from the device all the same: a GPU's page tables, and on a CPU all of them.
static inline size_t offload_overhead(DeviceKind kind, size_t host_bytes) {
    return kind == DEVICE_CPU ? host_bytes : host_bytes / 4096 * sizeof(uint64_t);
}

// The bytes that a worker's roles may take.
typedef struct {
    size_t device, host;
} Budget;

// Sets the worker's plan, or says how much is missing. Its fields up to `groups` must be set.
bool worker_plan_memory(Worker *worker, Budget budget, Error *error);
// After that, on a real device: see model/invariance.h.
bool worker_check_invariance(Worker *worker, Error *error);
