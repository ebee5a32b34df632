// Sends a batch of calls's calls to their workers' queues, and gathers the replies.
#include "base/clock.h"
#include "base/integers.h"
#include "base/trace.h"
#include "envs/pool/state.h"

#include <math.h>

// NULL if the call needs no environment object, or if that is lost.
static EnvWorker *find_host(const EnvPool *pool, const EnvCall *call, Destination where) {
    return where.needs_environment
               ? service_host_of(&pool->services[where.service], call->request.route.episode)
               : NULL;
}

static void enqueue(EnvPool *pool, EnvCall *call, Destination where, EnvWorker *host) {
    call->local_target = where.local_target;
    call->lane = where.lane;
    call->queued_at = call->sent_at = clock_now();
    if (!where.needs_environment)
        queue_push(&pool->services[where.service].waiting[where.lane], call);
    else if (host)
        queue_push(&host->waiting[where.lane], call);
    else
        call_fail(call, &pool->news.finished,
                  "the episode's environment is lost, with the worker that held it");
}

static void route_score(EnvPool *pool, EnvCall *call) {
    CallRoute route = call->request.route;
    Destination where = directory_reward(&pool->directory, &pool->spec.rewards[route.target]);
    where.needs_environment &= route.episode != NO_EPISODE;
    call->may_repeat = !where.needs_environment;
    enqueue(pool, call, where, find_host(pool, call, where));
}

static void route_open(EnvPool *pool, EnvCall *call) {
    CallRoute route = call->request.route;
    Destination where = directory_environment(&pool->directory, route.target);
    Resident resident = {route.episode, route.home};
    enqueue(pool, call, where, service_house(&pool->services[where.service], resident));
}

// It takes the lane of the opening, so that it cannot overtake that.
static void route_close(EnvPool *pool, EnvCall *call) {
    CallRoute route = call->request.route;
    Destination where = directory_environment(&pool->directory, route.target);
    EnvWorker *host = find_host(pool, call, where);
    if (host)
        service_release(host, route.episode);
    enqueue(pool, call, where, host);
}

static bool find_tool(const EnvPool *pool, const EnvCall *call, Destination *where) {
    CallRoute route = call->request.route;
    return directory_tool(&pool->directory, route.episode == NO_EPISODE ? -1 : route.target,
                          call->request.tool, where);
}

static void begin_method(EnvPool *pool, EnvCall *call) {
    Destination where;
    REQUIRE(find_tool(pool, call, &where));
    call->batch->method = call;
    enqueue(pool, call, where, find_host(pool, call, where));
}

static void route_tool(EnvPool *pool, EnvCall *call) {
    Destination where;
    if (!find_tool(pool, call, &where))
        call_fail(call, &pool->news.finished, "Tool %.200s not found.", call->request.tool);
    else if (!where.needs_environment)
        enqueue(pool, call, where, NULL);
    else if (call->batch->method)
        queue_push(&call->batch->later_methods, call);
    else
        begin_method(pool, call);
}

static void drop_batch(EnvPool *pool, CallBatch *batch) {
    *(batch->before ? &batch->before->after : &pool->call_batches) = batch->after;
    if (batch->after)
        batch->after->before = batch->before;
    pool->owed -= batch->wants_answer;
    for (size_t i = 0; i < batch->calls.count; i++)
        buffer_free(&batch->calls.items[i].reply);
    free(batch->calls.items);
    buffer_free(&batch->bytes);
    free(batch);
}

void env_pool_submit(EnvPool *pool, Ticket ticket, Buffer *bytes) {
    static void (*const routes[])(EnvPool *, EnvCall *) = {route_score, route_open, route_tool, route_close};
    CallBatch *batch = NEW(CallBatch, 1);
    *batch = (CallBatch){NULL, pool->call_batches, ticket, *bytes};
    *bytes = (Buffer){0};
    if (pool->call_batches)
        pool->call_batches->before = batch;
    pool->call_batches = batch;
    CallRequest request;
    for (size_t offset = 0; call_batch_next(&batch->bytes, &offset, &request);) {
        PUSH(&batch->calls, (EnvCall){.batch = batch, .request = request});
        batch->wants_answer |= request.route.kind != CALL_CLOSE;
    }
    REQUIRE(batch->calls.count > 0);
    batch->unfinished = batch->calls.count;
    pool->owed += batch->wants_answer;
    for (size_t i = 0; i < batch->calls.count; i++)
        routes[batch->calls.items[i].request.route.kind](pool, &batch->calls.items[i]);
}

static void answer(EnvPool *pool, const CallBatch *batch) {
    PoolReport report = {0};
    for (size_t i = 0; i < pool->plans.count; i++) {
        report.workers = LARGER(report.workers, pool->services[i].size);
        report.replaced += pool->services[i].replaced;
        pool->services[i].replaced = 0;
    }
    const EnvCall *calls = batch->calls.items;
    for (size_t i = 0; i < batch->calls.count; i++)
        report.waited = fmax(report.waited, calls[i].sent_at - calls[i].queued_at);
    Buffer bytes = {0};
    call_batch_begin_answer(&bytes, report);
    for (size_t i = 0; i < batch->calls.count; i++)
        call_batch_add_reply(&bytes, calls[i].request.route.target, &calls[i].reply);
    pool->listener.answer(pool->listener.context, batch->ticket, &bytes);
    buffer_free(&bytes);
}

static void trace_call(const EnvPool *pool, const EnvCall *call) {
    CallRoute route = call->request.route;
    const char *name = route.kind == CALL_SCORE  ? pool->spec.rewards[route.target].name
                       : route.kind == CALL_TOOL ? call->request.tool
                       : route.kind == CALL_OPEN ? "open"
                                                 : "close";
    if (call->sent_at > 0) // an unknown tool is refused before it is queued
        trace_record(TRACK_ENVIRONMENT, name, call->sent_at, clock_now(), 0);
}

bool routing_deliver(EnvPool *pool) {
    bool any = pool->news.finished.count > 0;
    for (EnvCall *call; (call = queue_pop(&pool->news.finished));) {
        trace_call(pool, call);
        CallBatch *batch = call->batch;
        if (call == batch->method && batch->later_methods.count > 0)
            begin_method(pool, queue_pop(&batch->later_methods));
        if (--batch->unfinished > 0)
            continue;
        if (batch->wants_answer)
            answer(pool, batch);
        drop_batch(pool, batch);
    }
    return any;
}

void routing_drop_call_batches(EnvPool *pool) {
    for (CallBatch *batch = pool->call_batches, *next; batch; batch = next) {
        next = batch->after;
        drop_batch(pool, batch);
    }
}

int32_t env_pool_owed(const EnvPool *pool) {
    return pool->owed;
}
