// Tells the controller, once a second, how far a worker has come. It sends a counter, since a rank
// that is stuck in a collective still has a pulse.
#pragma once

#include "comm/link.h"

#include <pthread.h>
#include <semaphore.h>

typedef struct {
    Link *link;
    _Atomic int64_t progress;
    pthread_t thread;
    sem_t stop;
} Pulse;

void pulse_start(Pulse *pulse, Link *link);
void pulse_stop(Pulse *pulse);
