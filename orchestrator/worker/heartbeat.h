// Tells the controller, once a second, how far a worker has come.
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
} HeartbeatThread;

void heartbeat_start(HeartbeatThread *heartbeat, Link *link);
// From now on each beat carries a reading of this gauge, which it takes over, or none if it is NULL.
void heartbeat_watch(HeartbeatThread *heartbeat, GpuGauge *gauge);
void heartbeat_stop(HeartbeatThread *heartbeat);
