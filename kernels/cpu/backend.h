// What the CPU kernels need of their device: threads and scratch memory.
#pragma once

#include "kernels/cpu/cpu.h"
#include "kernels/device.h"

#include <stdatomic.h>

typedef struct {
    Device device;
    DeviceOps ops;
    int threads;
    void *scratch;
    size_t scratch_bytes;
    void *downloaded; // between the halves of a download
} Cpu;

// Memory that lasts until the next call of cpu_scratch.
typedef struct {
    void *shared;
    char *slices; // one for each thread
    size_t slice_bytes;
} Scratch;

Scratch cpu_scratch(Device *device, size_t shared_bytes, size_t bytes_per_thread);
// The calling thread's part, inside a PARALLEL_FOR.
void *scratch_slice(Scratch scratch);

static inline void cpu_note_progress(void) {
    atomic_fetch_add_explicit(&cpu_progress, 1, memory_order_relaxed);
}

// One thread if waking the others would take longer than the work. `work` counts the floats that a
// simple loop could pass over in the same time.
static inline int cpu_threads(const Device *device, int64_t work) {
    cpu_note_progress();
    return work < 1 << 17 ? 1 : ((const Cpu *)device)->threads;
}

// The multiply-adds of a GEMM that count as one unit of such work.
enum { PRODUCTS_PER_WORK = 8 };

#define PRAGMA(text) _Pragma(#text)
#define PARALLEL_FOR(device, work) PRAGMA(omp parallel for num_threads(cpu_threads(device, work)))
// For long iterations, which threads take one at a time.
#define PARALLEL_TASKS(device, work)                                                                         \
    PRAGMA(omp parallel for schedule(dynamic) num_threads(cpu_threads(device, work)))

// Each fills in the operations that compute, as compiled for one instruction set.
void cpu_portable_install(DeviceOps *ops);
void cpu_avx2_install(DeviceOps *ops);
void cpu_avx512_install(DeviceOps *ops);
