// A rank's environment workers. Each has a thread, which takes the next request from the rank's
// mailbox when its process is free.
#pragma once

#include "base/spawner.h"
#include "comm/link.h"
#include "orchestrator/job/job.h"

#include <pthread.h>

// It must not move while its threads run.
typedef struct {
    const Job *job;
    Spawner *spawner;
    Link *link;
    pthread_t *threads;
    int32_t count;
} Environments;

void environments_start(Environments *environments, const Job *job, Spawner *spawner, Link *link,
                        int32_t count);
// Returns once each thread has had its MESSAGE_QUIT.
void environments_join(Environments *environments);
