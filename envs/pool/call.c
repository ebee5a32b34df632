#include "envs/pool/call.h"

#include <stdarg.h>
#include <stdio.h>

void queue_push(CallQueue *queue, EnvCall *call) {
    call->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = call;
    queue->last = call;
    queue->count++;
}

EnvCall *queue_find(const CallQueue *queue, int64_t id) {
    EnvCall *call = queue->first;
    while (call && call->id != id)
        call = call->next;
    return call;
}

void queue_remove(CallQueue *queue, EnvCall *call) {
    EnvCall *before = NULL;
    for (EnvCall *at = queue->first; at != call; at = at->next)
        before = at;
    *(before ? &before->next : &queue->first) = call->next;
    if (queue->last == call)
        queue->last = before;
    queue->count--;
}

EnvCall *queue_pop(CallQueue *queue) {
    EnvCall *call = queue->first;
    if (call)
        queue_remove(queue, call);
    return call;
}

// Even a kill may be the call's own doing, by way of the host's memory.
bool call_repeats(EnvCall *call, bool is_from_outside) {
    enum { OWN_REPEATS = 1, OUTSIDE_REPEATS = 4 };
    return call->may_repeat &&
           (is_from_outside ? call->outside_losses++ < OUTSIDE_REPEATS : call->own_losses++ < OWN_REPEATS);
}

void call_fail(EnvCall *call, CallQueue *finished, const char *format, ...) {
    Error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    call->reply = json_pack("{s:s, s:o}", "type", "error", "message", text_or_null(error.message));
    queue_push(finished, call);
}
