// A call on its way through a pool.
#pragma once

#include "envs/pool/call_batch.h"

// A worker runs one serial call at a time, and beside it many concurrent ones.
typedef enum { LANE_SERIAL, LANE_CONCURRENT, LANES } Lane;

// Where a call runs.
typedef struct {
    size_t service;
    int32_t local_target; // as that service's workers count
    Lane lane;
    bool needs_environment; // it must go to the worker that holds its episode's
} Destination;

typedef struct CallBatch CallBatch;

typedef struct EnvCall EnvCall;
struct EnvCall {
    EnvCall *next; // in its queue
    CallBatch *batch;
    CallRequest request;
    Destination to;
    bool may_repeat;                    // on another worker, if this one is lost
    int32_t own_losses, outside_losses; // of workers: those that it may have caused, and the others
    int64_t id;
    double queued_at, sent_at;
    json_t *reply;
};

// All zeros is an empty one.
typedef struct {
    EnvCall *first, *last;
    int32_t count;
} CallQueue;

void queue_push(CallQueue *queue, EnvCall *call);
// Each is NULL if there is no such call.
EnvCall *queue_pop(CallQueue *queue);
EnvCall *queue_find(const CallQueue *queue, int64_t id);
void queue_remove(CallQueue *queue, EnvCall *call);

// Counts the loss of the call's worker, and says whether the call is to be made again.
bool call_repeats(EnvCall *call, bool is_from_outside);
// Gives the call an error as its reply, and puts it among the finished.
void call_fail(EnvCall *call, CallQueue *finished, const char *format, ...) PRINTF_LIKE(3, 4);
