// The CPU back end.
#pragma once

#include "base/fail.h"

#include <stdint.h>

// See device_open.
struct Device *cpu_open(int threads, Error *error);

// It rises for as long as this process's kernels compute, also within one that takes minutes.
extern _Atomic int64_t cpu_progress;
