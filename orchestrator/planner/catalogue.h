// Devices whose figures are known without a calibration.
#pragma once

#include "reshard/cluster.h"

// What a rank takes beyond its roles, at most. A GPU's context, libraries and workspace took up to 792 MiB on
// an H100, most of which is gone before its free memory is read.
static inline size_t overhead_bytes(DeviceKind kind) {
    return kind == DEVICE_CUDA ? 832 << 20 : RESERVED_BYTES;
}

// `name` is a device's own, or a part of it such as "h100". False if there is no such entry.
bool catalogue_find(const char *name, DeviceType *type);

// A GPU with these peaks on its data sheet (dense bf16), which is taken to have no wgmma, as Ampere
// and Ada have none.
DeviceType catalogue_gpu(double peak_flops, double peak_bandwidth);
// A rank of so many threads on a server's cores.
DeviceType catalogue_cpu(int32_t threads);
