// Tells the controller, once a second, how far a worker has come. It sends a counter, since a rank
// that is stuck in a collective still has a pulse.
#pragma once

#include "comm/link.h"
#include "kernels/gpu_gauge.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct {
    Link *link;
    _Atomic int64_t progress;
    pthread_t thread;
    sem_t stop;
    pthread_mutex_t lock; // of the gauge
    GpuGauge *gauge;
} Pulse;

void pulse_start(Pulse *pulse, Link *link);
// From now on each beat carries a reading of this gauge, which it takes over, or none if it is NULL.
void pulse_watch(Pulse *pulse, GpuGauge *gauge);
void pulse_stop(Pulse *pulse);
