// Sums up the GPU readings that come with the workers' heartbeats, step by step.
#pragma once

#include "orchestrator/rpc/workers.h"

typedef struct {
    GpuReading last;
    double joules;                   // since the last step,
    double watts_sum, watts_samples; // as are these
    double most_bytes;
} MeteredGpu;

// It must not move.
typedef struct {
    const Workers *workers;
    VECTOR(MeteredGpu) gpus; // ranks may share one
    int32_t *gpu_of_rank;    // [ranks] its index + 1, or 0
} GpuMeter;

void gpu_meter_open(GpuMeter *meter, Workers *workers);
void gpu_meter_close(GpuMeter *meter);

// Adds the figures since the last call. A job with no GPU gets none.
void gpu_meter_add_metrics(GpuMeter *meter, json_t *metrics);
