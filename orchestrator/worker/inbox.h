// A worker's end of its link with the controller: requests in, and heartbeats both ways.
#pragma once

#include "orchestrator/rpc/messages.h"
#include "orchestrator/worker/heartbeat.h"

// It must not move while it is open.
typedef struct {
    Link *link;
    double time_limit;
    HeartbeatThread heartbeat;
} Inbox;

void inbox_open(Inbox *inbox, Link *link, double time_limit);
void inbox_close(Inbox *inbox);

// The caller frees the request. The controller watches over all ranks but its own, so the workers watch
// over that one: the job ends if it stays silent for the time limit.
void inbox_await(Inbox *inbox, Message *request);
// False if no request has come.
bool inbox_poll(Inbox *inbox, Message *request);
