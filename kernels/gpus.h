// What NVIDIA's driver says of this process's GPUs. It needs no CUDA module, and opens no GPU.
#pragma once

#include "base/fail.h"

#include <stdint.h>

enum { MAX_GPUS = 64 };

// A launcher may show each rank other GPUs under the same indices, so only ids can be compared.
typedef struct {
    int32_t count;
    uint64_t ids[MAX_GPUS]; // by index: a hash of the UUID
} GpuList;

typedef struct {
    bool is_installed;
    int cuda_version; // the newest that it runs, as in 12080 for 12.8
    int failure;      // the CUresult with which it would not start, or 0. Having no GPU is no failure.
    GpuList gpus;
} GpuDriver;

// The driver is asked once.
const GpuDriver *gpu_driver(void);
// Whether it can run code that was built with this version of CUDA.
bool gpu_driver_check(int runtime_version, Error *error);
