// A GPU's power draw, energy and memory, from NVML. That library comes with the driver and is loaded at
// run time; without it there are no readings. Power shows a hang that utilisation hides: a GPU that waits
// in NCCL is fully "used", and draws little.
#pragma once

#include "base/buffer.h"
#include "kernels/device.h"

// It travels as it is, between ranks of one build. A figure that the GPU does not give is NaN.
typedef struct {
    char uuid[48]; // as nvidia-smi prints it; empty if there is no reading
    double watts, limit_watts;
    double joules; // since the driver was loaded
    double used_bytes, total_bytes;
} GpuReading;

typedef struct GpuGauge GpuGauge;

// NULL for a CPU, without NVML, or if that does not know the GPU. A gauge outlives its device.
GpuGauge *gpu_gauge_open(Device *device);
GpuGauge *gpu_gauge_open_uuid(const char uuid[16]);
// Both take NULL. Any thread may read.
GpuReading gpu_gauge_read(const GpuGauge *gauge);
void gpu_gauge_close(GpuGauge *gauge);

// Appends, for example, "92 W of 700 W, 61.2 of 79.6 GiB".
void gpu_reading_describe(const GpuReading *reading, Buffer *out);
