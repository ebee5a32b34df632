// Where a job takes requests: a Unix socket for its own host, and files for hosts that share only the
// run's folder. One thread uses it.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stdint.h>

typedef struct ControlServer ControlServer;

// Takes over a valid request, which waits for control_server_answer under `number`. Numbers count from 1.
typedef void RequestHandler(void *context, int64_t number, json_t *request);

// Never NULL. If the folder cannot be used, it warns, and no request will come.
ControlServer *control_server_open(const char *run, RequestHandler *handle, void *context);
// Hangs up on those who still wait.
void control_server_close(ControlServer *server);

// Sleeps for a fraction of a second, or until a request comes or `alarm` can be read.
void control_server_serve(ControlServer *server, int alarm);
// Takes over the answer.
void control_server_answer(ControlServer *server, int64_t number, json_t *answer);
