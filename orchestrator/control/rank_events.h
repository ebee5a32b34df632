// What ranks tell their supervisor. An event is a marked line of JSON on a rank's standard output, which
// mpirun brings from every host, from before MPI_Init until the exit, with no port and no file.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// The supervisor sets this variable for its ranks.
#define SUPERVISED_VARIABLE "BATON_SUPERVISED"

// The kinds of event, and their fields.
#define EVENT_HEARTBEAT "alive"   // rank, phase
#define EVENT_RUNNING "running"   // run (its id), folder: start-up is over
#define EVENT_RESCALED "rescaled" // settings; and a ticket, if they need a new launch
#define EVENT_STOPPING "stopping" // a user wants the job to stop
#define EVENT_SIGTERM "warned"    // the rank has been sent one
#define EVENT_ENDED "ended"       // status
#define EVENT_FAILED "failed"     // cause: from the launcher, which cannot reach the run's folder

// A rank calls this before it has threads, since MPI_Init changes the environment.
void rank_events_open(void);
bool rank_is_supervised(void);
// Takes over the object of fields. Without a supervisor it sends nothing.
void rank_event_send(const char *kind, json_t *fields);

// Removes the whole lines of mpirun's output from `output`, up to the next event, and returns that. Other
// text goes to `rest`. NULL when no whole event is left.
json_t *rank_event_take(Buffer *output, FILE *rest);
bool rank_event_is(const json_t *event, const char *kind);
