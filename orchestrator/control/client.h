// How a user's command reaches a job, from its host or from any other that sees the run's folder.
#pragma once

#include "base/fail.h"

#include <jansson.h>

typedef enum {
    REACH_ANSWERED,
    REACH_NOBODY,   // no job runs in the folder
    REACH_STARTING, // it has a supervisor, and takes no requests yet
    REACH_LOST,     // it ended or failed before it answered
    REACH_ERROR,
} Reach;

// Refuses a path that is not a run's folder.
bool client_check_run(const char *run, Error *error);

// Sends a request, and waits for its answer, which the caller releases. It gives up after `patience`
// seconds, or once the job has shown no sign of life for long.
Reach client_ask(const char *run, const json_t *request, double patience, json_t **answer, Error *error);
// Waits for the supervisor's word on a rescale that needed a new launch.
Reach client_await_relaunch(const char *run, const char *ticket, json_t **answer, Error *error);
// Stops a job that is starting.
bool client_stop_supervisor(const char *run, Error *error);
// Waits until the folder is free for another job.
bool client_await_end(const char *run, Error *error);
