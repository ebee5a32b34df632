#include "envs/pool/routing.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/trace.h"

#include <math.h>

struct CallBatch {
    LIST_ENTRY(CallBatch) link;
    Ticket ticket;
    VECTOR(EnvCall) calls;
    size_t unfinished;
    EnvCall *method; // of an environment: those run one at a time, in order
    CallQueue later_methods;
    bool wants_answer;
};

static const char *tool_name(const EnvCall *call) {
    return map_text(call->request.message, "name");
}

// False for a tool that does not exist. A closing takes the lane of the opening, so that it cannot overtake
// that.
static bool find_destination(const Router *router, EnvCall *call) {
    CallRoute route = call->request.route;
    if (route.kind == CALL_TOOL)
        return directory_tool(&router->directory, route.target, tool_name(call), &call->to);
    call->to = route.kind == CALL_SCORE
                   ? directory_reward(&router->directory, &router->spec->rewards[route.target])
                   : directory_environment(&router->directory, route.target);
    call->to.needs_environment &= route.episode != NO_EPISODE;
    call->may_repeat = route.kind == CALL_SCORE && !call->to.needs_environment;
    return true;
}

static void enqueue(Router *router, EnvCall *call) {
    CallRoute route = call->request.route;
    EnvService *service = &router->services[call->to.service];
    call->queued_at = call->sent_at = clock_now();
    if (!call->to.needs_environment) {
        queue_push(&service->waiting[call->to.lane], call);
        return;
    }
    EnvWorker *host = route.kind == CALL_OPEN ? service_house(service, (Resident){route.episode, route.home})
                                              : service_host_of(service, route.episode);
    if (!host) {
        call_fail(call, &router->news.finished,
                  "the episode's environment is lost, with the worker that held it");
        return;
    }
    if (route.kind == CALL_CLOSE)
        service_release(host, route.episode);
    queue_push(&host->waiting[call->to.lane], call);
}

static void begin_next_method(Router *router, CallBatch *batch) {
    if ((batch->method = queue_pop(&batch->later_methods)))
        enqueue(router, batch->method);
}

void router_submit(Router *router, Ticket ticket, const Buffer *calls) {
    CallBatch *batch = CLONE(CallBatch, &(CallBatch){.ticket = ticket}, 1);
    LIST_INSERT_HEAD(&router->batches, batch, link);
    CallRequest request;
    for (size_t offset = 0; call_batch_next(calls, &offset, &request);) {
        PUSH(&batch->calls, (EnvCall){.batch = batch, .request = request});
        batch->wants_answer |= request.route.kind != CALL_CLOSE;
    }
    REQUIRE(batch->calls.count > 0);
    batch->unfinished = batch->calls.count;
    router->owed += batch->wants_answer;
    for (size_t i = 0; i < batch->calls.count; i++) {
        EnvCall *call = &batch->calls.items[i];
        if (!find_destination(router, call))
            call_fail(call, &router->news.finished, "Tool %.200s not found.", tool_name(call));
        else if (call->request.route.kind == CALL_TOOL && call->to.needs_environment)
            queue_push(&batch->later_methods, call);
        else
            enqueue(router, call);
    }
    begin_next_method(router, batch);
}

static void drop_batch(Router *router, CallBatch *batch) {
    LIST_REMOVE(batch, link);
    router->owed -= batch->wants_answer;
    for (size_t i = 0; i < batch->calls.count; i++) {
        json_decref(batch->calls.items[i].request.message);
        json_decref(batch->calls.items[i].reply);
    }
    free(batch->calls.items);
    free(batch);
}

static void answer(Router *router, const CallBatch *batch) {
    PoolReport report = {0};
    for (size_t i = 0; i < router->directory.plans->count; i++) {
        report.workers = LARGER(report.workers, router->services[i].size);
        report.replaced += router->services[i].replaced;
        router->services[i].replaced = 0;
    }
    json_t *replies = json_array();
    for (size_t i = 0; i < batch->calls.count; i++) {
        const EnvCall *call = &batch->calls.items[i];
        report.waited = fmax(report.waited, call->sent_at - call->queued_at);
        json_object_set_new(call->reply, "target", json_integer(call->request.route.target));
        json_array_append(replies, call->reply);
    }
    Buffer bytes = {0};
    call_batch_write_answer(&bytes, report, replies);
    json_decref(replies);
    router->listener.answer(router->listener.context, batch->ticket, &bytes);
    buffer_free(&bytes);
}

static void trace_call(const Router *router, const EnvCall *call) {
    CallRoute route = call->request.route;
    const char *name = route.kind == CALL_SCORE  ? router->spec->rewards[route.target].name
                       : route.kind == CALL_TOOL ? tool_name(call)
                       : route.kind == CALL_OPEN ? "open"
                                                 : "close";
    if (call->sent_at > 0) // an unknown tool is refused before it is queued
        trace_record(TRACK_ENVIRONMENT, name, call->sent_at, clock_now(), 0);
}

bool router_deliver(Router *router) {
    bool any = router->news.finished.count > 0;
    for (EnvCall *call; (call = queue_pop(&router->news.finished));) {
        trace_call(router, call);
        CallBatch *batch = call->batch;
        if (call == batch->method)
            begin_next_method(router, batch);
        if (--batch->unfinished > 0)
            continue;
        if (batch->wants_answer)
            answer(router, batch);
        drop_batch(router, batch);
    }
    return any;
}

void router_pass_progress(void *router, const EnvCall *call, double seconds_left) {
    const PoolListener *listener = &((const Router *)router)->listener;
    if (listener->progress)
        listener->progress(listener->context, call->batch->ticket, seconds_left);
}

void router_drop_batches(Router *router) {
    for (CallBatch *batch = LIST_FIRST(&router->batches), *next; batch; batch = next) {
        next = LIST_NEXT(batch, link);
        drop_batch(router, batch);
    }
}
