// The CPU back end.
#pragma once

#include "kernels/device.h"

Device *cpu_open(DeviceRequest request, Error *error);

// It rises for as long as this process's kernels compute, also within one that takes minutes.
extern _Atomic int64_t cpu_progress;
