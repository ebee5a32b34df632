// The inside of an environment worker.
#pragma once

#include "envs/pool/plan.h"
#include "envs/protocol/wire.h"

// A ChildMain, whose context is a ServicePlan. It serves until the socket closes, or becomes what does.
int serve_plan(int socket, const void *context);

// What the kinds of worker share. They get the wire after `setup`, and return an exit status.
int serve_native(Wire *wire, const ServicePlan *plan);
int serve_http(Wire *wire, const ServicePlan *plan);

// The next request that has been read, for the caller to release; NULL if none is whole.
json_t *serve_take(Wire *wire);
// The same, but it waits, and gives NULL only at the end of the stream.
json_t *serve_await(Wire *wire);

// Each queues a frame, for wire_flush.
void serve_ready(Wire *wire, const json_t *offer);
void serve_result(Wire *wire, const json_t *request, const json_t *result);
// `request` is NULL for `setup`.
void serve_error(Wire *wire, const json_t *request, const char *message);
// Says why the worker cannot start, and returns its exit status.
int serve_refuse(Wire *wire, const Error *error);
