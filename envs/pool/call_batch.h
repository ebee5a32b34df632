// Calls that go to a pool together, and are answered together. Both travel as bytes, between ranks too.
#pragma once

#include "envs/protocol/fields.h"

typedef enum { CALL_SCORE, CALL_OPEN, CALL_TOOL, CALL_CLOSE } CallKind;

enum { NO_EPISODE = -1 };

// What a pool needs to route a call. It passes the fields on unread.
typedef struct {
    CallKind kind;
    int32_t
        target; // which of the job's rewards is scored; otherwise which of its environments the episode has
    int64_t episode; // whose environment object the call may need, or NO_EPISODE
    int64_t home;    // episodes that are opened with one home share a worker
} CallRoute;

typedef struct {
    CallRoute route;
    const char *tool; // "" unless it is a tool's call
    Fields fields;    // to be read only
} CallRequest;

// `tool` may be NULL.
void call_batch_add(Buffer *batch, CallRoute route, const char *tool, const Fields *fields);
// Reads the call at `*offset`, and moves that on. The request points into the batch. False at its end.
bool call_batch_next(const Buffer *batch, size_t *offset, CallRequest *request);

// How the pool stood when it answered.
typedef struct {
    int32_t workers;
    int32_t replaced; // since its last answer
    double waited;    // the most seconds that a call of this batch waited for a worker
} PoolReport;

void call_batch_begin_answer(Buffer *answer, PoolReport report);
// `reply` is a map of the type "result" or "error".
void call_batch_add_reply(Buffer *answer, int32_t target, const Buffer *reply);
// The replies in the order of the calls, each with the call's `target`, for the caller to release.
json_t *call_batch_read_replies(const void *answer, size_t size);
// Brings `sum` up to date with the report in an answer.
void call_batch_add_report(PoolReport *sum, const void *answer, size_t size);
