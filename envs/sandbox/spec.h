// The sandbox's settings.
#pragma once

#include <stdint.h>

typedef enum { ISOLATION_BUBBLEWRAP, ISOLATION_NONE } Isolation;
// As a job file spells them; NULL ends the list.
extern const char *const isolation_names[];

typedef struct {
    Isolation isolation;
    int32_t cpu_seconds, memory_mb; // of each process
    int32_t processes, output_kb;
    const char *python; // as python_find takes it
} SandboxSpec;

// A program that sleeps uses no CPU, so the clock limits it too.
static inline double sandbox_wall_seconds(const SandboxSpec *spec) {
    return 2.0 * spec->cpu_seconds;
}
