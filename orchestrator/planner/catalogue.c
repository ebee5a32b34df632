#include "orchestrator/planner/catalogue.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#define GIB 1073741824.0

typedef struct {
    const char *key, *name;
    double flops, bandwidth; // peaks
    double free_memory;      // once a CUDA context is open
    double link_bandwidth;   // four fifths of the peak
    const Rates *measured;   // or NULL
} Sheet;

// Fitted to the phases of configs/bench/, and to those of `bench/forecasts.py --fitted`.
static const Rates h100 = {730e12, 460e12, 3.2e12, 1.85e12, 2.0e-6, 3.3e12};
// Fitted to the shards of bench/shard.py.
static const Rates h200 = {720e12, 460e12, 4.2e12, 2.65e12, 2.55e-6, 4.2e12};

static const Sheet sheets[] = {
    {"h100", "NVIDIA H100 80GB HBM3", 989e12, 3.35e12, 78 * GIB, 360e9, &h100},
    {"h200", "NVIDIA H200", 989e12, 4.8e12, 138 * GIB, 360e9, &h200},
    {"a100", "NVIDIA A100-SXM4-80GB", 312e12, 2.039e12, 78 * GIB, 240e9},
};

// Off Hopper, every GEMM is Baton's own for mma.sync. Forced on an H200 it reaches 400 TFLOP/s, which is 65%
// of what that instruction can do there, and its small launches take longer.
static Rates rates_by_mma(double peak_flops, double peak_bandwidth) {
    const double share = 0.65, kernel_seconds = 3.7e-6;
    double compute = peak_flops / sheets[1].flops, memory = peak_bandwidth / sheets[1].bandwidth;
    return (Rates){share * peak_flops,
                   h200.attention_flops * compute,
                   h200.memory_bandwidth * memory,
                   h200.stream_bandwidth * memory,
                   kernel_seconds,
                   h200.state_bandwidth * memory};
}

DeviceType catalogue_gpu(double peak_flops, double peak_bandwidth) {
    return (DeviceType){.origin = "data sheet",
                        .kind = DEVICE_CUDA,
                        .host_memory = 120 * GIB,
                        .rates = rates_by_mma(peak_flops, peak_bandwidth),
                        .peaks = {peak_flops, peak_bandwidth},
                        .link = {20e9, 15e-6}, // PCIe
                        .network = {10e9, 30e-6},
                        .host_bandwidth = 45e9,
                        .paging_bandwidth = 2e9,
                        .opening_seconds = 0.2,
                        .group_seconds = 1};
}

DeviceType catalogue_cpu(int32_t threads) {
    return (DeviceType){.name = "CPU",
                        .origin = "typical",
                        .kind = DEVICE_CPU,
                        .rates = {75e9 * threads, 40e9 * threads, 8e9 * sqrt(threads), 15e9 * threads, 1e-6,
                                  20e9 * sqrt(threads)},
                        .link = {3e9, 30e-6},
                        .network = {1e9, 100e-6},
                        .host_bandwidth = 3e9,
                        .paging_bandwidth = 1e9,
                        .group_seconds = 5e-3};
}

bool catalogue_find(const char *name, DeviceType *type) {
    for (const Sheet *sheet = sheets; sheet < sheets + LENGTH(sheets); sheet++) {
        if (strcasecmp(name, sheet->key) != 0 && strcasecmp(name, sheet->name) != 0)
            continue;
        *type = catalogue_gpu(sheet->flops, sheet->bandwidth);
        snprintf(type->name, sizeof type->name, "%s", sheet->name);
        if (sheet->measured) {
            type->rates = *sheet->measured;
            snprintf(type->origin, sizeof type->origin, "measured");
        }
        type->memory = sheet->free_memory - RESERVED_BYTES;
        type->link = (Wire){sheet->link_bandwidth, 10e-6};
        return true;
    }
    return false;
}
