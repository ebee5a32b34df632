// What makes the supervisor stop a job: signals, the job's time limit, and `baton stop` during start-up.
#pragma once

#include <stdbool.h>

typedef enum {
    URGENCY_NONE,
    URGENCY_SAVE,    // stop at the next step's end, even if the job must first start up
    URGENCY_PROMPT,  // the same, but give up a start-up
    URGENCY_AT_ONCE, // do not wait for a save
} Urgency;

typedef struct {
    int signals;     // a descriptor that becomes readable with a signal, also when a child ends
    double deadline; // of the time limit
    Urgency urgency;
    int signal; // the last that asked for a stop
    double signalled_at;
} StopRequests;

// Takes over the signals. A `time_limit` of 0 is none.
StopRequests stop_requests_create(double time_limit);
// Brings `urgency` up to date, without waiting.
void stop_requests_update(StopRequests *stops);
void stop_requests_raise(StopRequests *stops, Urgency urgency);
