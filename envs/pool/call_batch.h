// Calls that go to a pool together, and are answered together. Both travel as bytes, between ranks too.
#pragma once

#include "envs/protocol/packing.h"

#include <stdint.h>

typedef enum { CALL_SCORE, CALL_OPEN, CALL_TOOL, CALL_CLOSE } CallKind;

enum { NO_EPISODE = -1 };

// What a pool needs to route a call.
typedef struct {
    CallKind kind;
    int32_t target;  // which of the job's rewards is scored; otherwise which environment the episode has
    int64_t episode; // whose environment object the call may need, or NO_EPISODE
    int64_t home;    // episodes that are opened with one home share a worker
} CallRoute;

typedef struct {
    CallRoute route;
    json_t *message; // for the worker, but for its `type` and `id`
} CallRequest;

// Takes the message over.
void call_batch_add(Buffer *batch, CallRoute route, json_t *message);
// Reads the call at `*offset`, and moves that on. The caller releases its message. False at the batch's end.
bool call_batch_next(const Buffer *batch, size_t *offset, CallRequest *request);

// The asker's mark on a batch of calls.
typedef struct {
    int64_t tag;
    int32_t item;
} Ticket;

// Called from within env_pool_work. They may not call the pool.
typedef struct {
    void (*answer)(void *context, Ticket ticket, const Buffer *answer);
    void (*progress)(void *context, Ticket ticket, double seconds_left); // may be NULL
    void *context;
} PoolListener;

// How the pool stood when it answered.
typedef struct {
    int32_t workers;
    int32_t replaced; // since its last answer
    double waited;    // the most seconds that a call of this batch waited for a worker
} PoolReport;

// `replies` has a "result" or an "error" for each call, in order and with the call's `target`.
void call_batch_write_answer(Buffer *answer, PoolReport report, const json_t *replies);
// The caller releases them.
json_t *call_batch_read_replies(const void *answer, size_t size);
// Brings `sum` up to date with the report in an answer.
void call_batch_add_report(PoolReport *sum, const void *answer, size_t size);
