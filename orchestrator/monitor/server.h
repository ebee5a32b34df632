// Serves a run's site over HTTP, from threads of its own.
#pragma once

#include "orchestrator/monitor/run_view.h"

// The supervisor gives all its launches one token through this variable, so that the link outlasts a crash.
#define PAGE_TOKEN_VARIABLE "BATON_PAGE_PREFIX"

typedef struct Server Server;

// With JOB_AUTO it takes the first free port from a usual one on, and with 0 any. NULL after an error.
Server *server_start(const RunView *run, const char *address, int32_t port, Error *error);
// It holds the token.
const char *server_url(const Server *server);
// NULL is fine.
void server_stop(Server *server);
