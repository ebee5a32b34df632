// NVML for a host of two GPUs: one that gives every figure, and one that gives only its memory.
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };

typedef struct {
    unsigned long long total, free, used;
} Memory;

int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, const void **gpu);
int nvmlDeviceGetPowerUsage(const void *gpu, unsigned *milliwatts);
int nvmlDeviceGetEnforcedPowerLimit(const void *gpu, unsigned *milliwatts);
int nvmlDeviceGetTotalEnergyConsumption(const void *gpu, unsigned long long *millijoules);
int nvmlDeviceGetMemoryInfo(const void *gpu, Memory *memory);

int mock_nvml_users;

static const char gpus[][41] = {"GPU-00010203-0405-0607-0809-0a0b0c0d0eff",
                                "GPU-01010203-0405-0607-0809-0a0b0c0d0eff"};

int nvmlInit_v2(void) {
    if (getenv("MOCK_NVML_NO_DRIVER"))
        return DRIVER_NOT_LOADED;
    mock_nvml_users++;
    return SUCCESS;
}

int nvmlShutdown(void) {
    mock_nvml_users--;
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, const void **gpu) {
    if (mock_nvml_users == 0)
        return UNINITIALIZED;
    for (int i = 0; i < 2; i++) {
        *gpu = gpus[i];
        if (strcmp(uuid, gpus[i]) == 0)
            return SUCCESS;
    }
    return NOT_FOUND;
}

static int measured(const void *gpu) {
    return gpu == gpus[0] ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetPowerUsage(const void *gpu, unsigned *milliwatts) {
    *milliwatts = 92250;
    return measured(gpu);
}

int nvmlDeviceGetEnforcedPowerLimit(const void *gpu, unsigned *milliwatts) {
    *milliwatts = 700000;
    return measured(gpu);
}

int nvmlDeviceGetTotalEnergyConsumption(const void *gpu, unsigned long long *millijoules) {
    *millijoules = 5000000000500;
    return measured(gpu);
}

int nvmlDeviceGetMemoryInfo(const void *gpu, Memory *memory) {
    (void)gpu;
    *memory = (Memory){80ULL << 30, 20ULL << 30, 60ULL << 30};
    return SUCCESS;
}
