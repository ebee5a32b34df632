// What the parts of a pool share.
#pragma once

#include "envs/pool/directory.h"
#include "envs/pool/pool.h"
#include "envs/pool/service.h"

#include <poll.h>

struct CallBatch {
    CallBatch *before, *after; // among the pool's
    Ticket ticket;
    Buffer bytes; // which the calls point into
    VECTOR(EnvCall) calls;
    size_t unfinished;
    EnvCall *method; // of an environment: those run one at a time, in order
    CallQueue later_methods;
    bool wants_answer;
};

struct EnvPool {
    EnvSpec spec;
    ServicePlans plans;
    Spawner *spawner;
    EnvService *services; // [plans.count]
    json_t **offers;      // [plans.count]
    Directory directory;
    int32_t cores;
    PoolListener listener;
    WorkerNews news;
    CallBatch *call_batches;
    int32_t owed;
    VECTOR(struct pollfd) watched;
};

// Answers the batches of calls whose calls have all finished. True if any call had finished.
bool routing_deliver(EnvPool *pool);
void routing_drop_call_batches(EnvPool *pool);
