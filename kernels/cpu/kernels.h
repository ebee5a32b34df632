// The operations that compute. Their files are compiled once for each instruction set, and KERNEL
// gives each copy its own name. DeviceOps says what they do.
#pragma once

#include "base/integers.h"
#include "kernels/cpu/backend.h"

#ifndef CPU_ISA
#define CPU_ISA portable
#endif
#define KERNEL_JOINED(isa, name) cpu_##isa##_##name
#define KERNEL_OF(isa, name) KERNEL_JOINED(isa, name)
#define KERNEL(name) KERNEL_OF(CPU_ISA, name)

// Each has the type of its entry in DeviceOps.
#define DECLARE_KERNEL(name) __typeof__(*((DeviceOps *)0)->name) KERNEL(name);
EACH_KERNEL(DECLARE_KERNEL)
