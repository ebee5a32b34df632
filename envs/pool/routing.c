// Sends an errand's calls to their workers' queues, and gathers the replies.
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
    call->errand->method = call;
    enqueue(pool, call, where, find_host(pool, call, where));
}

static void route_tool(EnvPool *pool, EnvCall *call) {
    Destination where;
    if (!find_tool(pool, call, &where))
        call_fail(call, &pool->news.finished, "Tool %.200s not found.", call->request.tool);
    else if (!where.needs_environment)
        enqueue(pool, call, where, NULL);
    else if (call->errand->method)
        queue_push(&call->errand->later_methods, call);
    else
        begin_method(pool, call);
}

static void drop_errand(EnvPool *pool, Errand *errand) {
    *(errand->before ? &errand->before->after : &pool->errands) = errand->after;
    if (errand->after)
        errand->after->before = errand->before;
    pool->owed -= errand->wants_answer;
    for (size_t i = 0; i < errand->calls.count; i++)
        buffer_free(&errand->calls.items[i].reply);
    free(errand->calls.items);
    buffer_free(&errand->bytes);
    free(errand);
}

void env_pool_submit(EnvPool *pool, Ticket ticket, Buffer *bytes) {
    static void (*const routes[])(EnvPool *, EnvCall *) = {route_score, route_open, route_tool, route_close};
    Errand *errand = NEW(Errand, 1);
    *errand = (Errand){NULL, pool->errands, ticket, *bytes};
    *bytes = (Buffer){0};
    if (pool->errands)
        pool->errands->before = errand;
    pool->errands = errand;
    CallRequest request;
    for (size_t offset = 0; errand_next(&errand->bytes, &offset, &request);) {
        PUSH(&errand->calls, (EnvCall){.errand = errand, .request = request});
        errand->wants_answer |= request.route.kind != CALL_CLOSE;
    }
    REQUIRE(errand->calls.count > 0);
    errand->unfinished = errand->calls.count;
    pool->owed += errand->wants_answer;
    for (size_t i = 0; i < errand->calls.count; i++)
        routes[errand->calls.items[i].request.route.kind](pool, &errand->calls.items[i]);
}

static void answer(EnvPool *pool, const Errand *errand) {
    PoolReport report = {0};
    for (size_t i = 0; i < pool->plans.count; i++) {
        report.workers = LARGER(report.workers, pool->services[i].size);
        report.replaced += pool->services[i].replaced;
        pool->services[i].replaced = 0;
    }
    const EnvCall *calls = errand->calls.items;
    for (size_t i = 0; i < errand->calls.count; i++)
        report.waited = fmax(report.waited, calls[i].sent_at - calls[i].queued_at);
    Buffer bytes = {0};
    errand_begin_answer(&bytes, report);
    for (size_t i = 0; i < errand->calls.count; i++)
        errand_add_reply(&bytes, calls[i].request.route.target, &calls[i].reply);
    pool->listener.answer(pool->listener.context, errand->ticket, &bytes);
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
        Errand *errand = call->errand;
        if (call == errand->method && errand->later_methods.count > 0)
            begin_method(pool, queue_pop(&errand->later_methods));
        if (--errand->unfinished > 0)
            continue;
        if (errand->wants_answer)
            answer(pool, errand);
        drop_errand(pool, errand);
    }
    return any;
}

void routing_drop_errands(EnvPool *pool) {
    for (Errand *errand = pool->errands, *next; errand; errand = next) {
        next = errand->after;
        drop_errand(pool, errand);
    }
}

int32_t env_pool_owed(const EnvPool *pool) {
    return pool->owed;
}
