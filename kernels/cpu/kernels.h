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

#define EACH_KERNEL(APPLY)                                                                                   \
    APPLY(matmul)                                                                                            \
    APPLY(embed)                                                                                             \
    APPLY(embed_backward)                                                                                    \
    APPLY(norm)                                                                                              \
    APPLY(norm_backward)                                                                                     \
    APPLY(rope)                                                                                              \
    APPLY(rope_backward)                                                                                     \
    APPLY(attention)                                                                                         \
    APPLY(attention_backward)                                                                                \
    APPLY(swiglu)                                                                                            \
    APPLY(swiglu_backward)                                                                                   \
    APPLY(gather)                                                                                            \
    APPLY(scatter)                                                                                           \
    APPLY(copy_boxes)                                                                                        \
    APPLY(softmax_blocks)                                                                                    \
    APPLY(sample)                                                                                            \
    APPLY(score)                                                                                             \
    APPLY(loss)                                                                                              \
    APPLY(logits_backward)                                                                                   \
    APPLY(narrow)                                                                                            \
    APPLY(add_parts)                                                                                         \
    APPLY(accumulate)                                                                                        \
    APPLY(adamw)                                                                                             \
    APPLY(initialize)                                                                                        \
    APPLY(tally_largest)                                                                                     \
    APPLY(tally_squares)                                                                                     \
    APPLY(tally_hash)

// Each has the type of its entry in DeviceOps.
#define DECLARE_KERNEL(name) __typeof__(*((DeviceOps *)0)->name) KERNEL(name);
EACH_KERNEL(DECLARE_KERNEL)
