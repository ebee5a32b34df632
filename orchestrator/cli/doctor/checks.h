// What `baton doctor` looks at.
#pragma once

#include "base/buffer.h"

typedef enum {
    HEALTH_GOOD,
    HEALTH_LIMITED, // jobs run, but slowly, or without a feature
    HEALTH_BROKEN,
} Health;

typedef struct {
    Buffer state, remedy;
} Finding;

static inline Health found(Finding *finding, Health health, const char *state, const char *remedy) {
    buffer_append_text(&finding->state, state);
    buffer_append_text(&finding->remedy, remedy);
    return health;
}

Health check_mpi(Finding *finding);
Health check_binding(Finding *finding);
Health check_gpus(Finding *finding);
Health check_nccl(Finding *finding);
Health check_sandbox(Finding *finding);
Health check_python(Finding *finding);
