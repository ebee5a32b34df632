// Sends a batch's calls to their workers' queues, and gathers the replies.
#pragma once

#include "envs/pool/directory.h"
#include "envs/pool/service.h"

#include <sys/queue.h>

typedef struct {
    const EnvSpec *spec;
    Directory directory;
    EnvService *services; // [directory.plans->count]
    PoolListener listener;
    WorkerNews news;
    LIST_HEAD(, CallBatch) batches;
    int32_t owed; // batches that have yet to get their answer
} Router;

void router_submit(Router *router, Ticket ticket, const Buffer *calls);
// Answers the batches whose calls have all finished. True if any call had finished.
bool router_deliver(Router *router);
// For WorkerNews, with the router as its context.
void router_pass_progress(void *router, const EnvCall *call, double seconds_left);
void router_drop_batches(Router *router);
