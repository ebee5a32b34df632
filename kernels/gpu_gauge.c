#include "kernels/gpu_gauge.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>

// NVML's calls return 0 for success. They are declared here so that the build needs no header of NVIDIA's.
typedef struct {
    unsigned long long total, free, used;
} NvmlMemory;

struct GpuGauge {
    void *library, *gpu;
    GpuReading unknown;
};

static void *nvml(const GpuGauge *gauge, const char *name) {
    return dlsym(gauge->library, name);
}

static GpuReading unknown_reading(const char uuid[16]) {
    GpuReading reading = {"GPU", NAN, NAN, NAN, NAN, NAN};
    char *end = reading.uuid + 3;
    for (int i = 0; i < 16; i++) {
        bool opens_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, sizeof "-ff", "%s%02x", opens_group ? "-" : "", (unsigned char)uuid[i]);
    }
    return reading;
}

// NVML numbers GPUs in its own way, whichever are visible to CUDA, so only the UUID finds the right one.
GpuGauge *gpu_gauge_open_uuid(const char uuid[16]) {
    // It is never unloaded, since NCCL uses it too.
    GpuGauge gauge = {dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL), .unknown = unknown_reading(uuid)};
    if (!gauge.library)
        return NULL;
    int (*start)(void) = nvml(&gauge, "nvmlInit_v2"), (*stop)(void) = nvml(&gauge, "nvmlShutdown");
    int (*find)(const char *uuid, void **gpu) = nvml(&gauge, "nvmlDeviceGetHandleByUUID");
    if (!start || !stop || !find || start() != 0)
        return NULL;
    if (find(gauge.unknown.uuid, &gauge.gpu) == 0)
        return CLONE(GpuGauge, &gauge, 1);
    stop();
    return NULL;
}

GpuGauge *gpu_gauge_open(Device *device) {
    if (!device || device->kind != DEVICE_CUDA)
        return NULL;
    void (*get_uuid)(Device * device, char uuid[16]) = device_cuda_symbol("cuda_uuid");
    char uuid[16];
    get_uuid(device, uuid);
    return gpu_gauge_open_uuid(uuid);
}

void gpu_gauge_close(GpuGauge *gauge) {
    if (!gauge)
        return;
    int (*stop)(void) = nvml(gauge, "nvmlShutdown");
    stop();
    free(gauge);
}

static double read_watts(const GpuGauge *gauge, const char *name) {
    int (*get)(void *gpu, unsigned *milliwatts) = nvml(gauge, name);
    unsigned milliwatts;
    return get && get(gauge->gpu, &milliwatts) == 0 ? milliwatts / 1e3 : NAN;
}

GpuReading gpu_gauge_read(const GpuGauge *gauge) {
    if (!gauge)
        return (GpuReading){0};
    GpuReading reading = gauge->unknown;
    reading.watts = read_watts(gauge, "nvmlDeviceGetPowerUsage");
    reading.limit_watts = read_watts(gauge, "nvmlDeviceGetEnforcedPowerLimit");

    int (*get_energy)(void *gpu, unsigned long long *) = nvml(gauge, "nvmlDeviceGetTotalEnergyConsumption");
    unsigned long long millijoules;
    if (get_energy && get_energy(gauge->gpu, &millijoules) == 0)
        reading.joules = (double)millijoules / 1e3;

    int (*get_memory)(void *gpu, NvmlMemory *) = nvml(gauge, "nvmlDeviceGetMemoryInfo");
    NvmlMemory memory;
    if (get_memory && get_memory(gauge->gpu, &memory) == 0) {
        reading.used_bytes = (double)memory.used;
        reading.total_bytes = (double)memory.total;
    }
    return reading;
}

void gpu_reading_describe(const GpuReading *reading, Buffer *out) {
    if (isnan(reading->watts))
        buffer_append_text(out, "power unknown");
    else
        buffer_format(out, "%.0f W", reading->watts);
    if (!isnan(reading->watts) && !isnan(reading->limit_watts))
        buffer_format(out, " of %.0f W", reading->limit_watts);
    if (!isnan(reading->used_bytes))
        buffer_format(out, ", %.1f of %.1f GiB", reading->used_bytes / (1 << 30),
                      reading->total_bytes / (1 << 30));
}
