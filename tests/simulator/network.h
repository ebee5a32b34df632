// Virtual time, and Links whose letters take seeded delays. One thread runs everything: the controller's
// wait for a letter is what lets time pass.
#pragma once

#include "orchestrator/rpc/messages.h"
#include "tests/simulator/dice.h"

// `data` is the event's, and is freed after the call.
typedef void Action(void *context, Buffer *data);

typedef struct {
    double time;
    Action *action;
    void *context;
    Buffer data;
    int64_t number; // events of one time keep their order
} Event;

typedef struct Network Network;

typedef struct {
    Link link;
    Network *network;
    Address address;
    VECTOR(Letter) letters;
    double *last_due;            // [ends] of its letters to each peer, which must keep their order
    void (*wake)(void *context); // when a letter has come; NULL for the controller
    void *context;
} Endpoint;

// It must not move.
struct Network {
    Dice dice;
    double now, latency;
    VECTOR(Event) events; // a heap, whose first is the next
    int64_t scheduled;
    int32_t ranks;
    Endpoint *ends; // [PARTY_KINDS, ranks]
};

void network_open(Network *network, int32_t ranks, Dice dice, double latency);
void network_close(Network *network);
Link *network_join(Network *network, Address address, void (*wake)(void *context), void *context);

// Takes `data` over, unless it is NULL.
void network_after(Network *network, double seconds, Action *action, void *context, Buffer *data);
// Sends after a delay, as work that takes that long would.
void network_send_after(Link *link, double seconds, Address to, const Message *message);
// For simulated parties, which never wait.
bool network_take(Link *link, Message *message);
// Runs the events up to a time.
void network_run_until(Network *network, double time);
