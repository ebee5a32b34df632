#include "envs/pool/worker.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/log.h"
#include "envs/pool/directory.h"
#include "envs/serve/serve.h"

#include <fcntl.h>
#include <math.h>
#include <sys/socket.h>

enum { DEFAULT_CAPACITY = 256, MAX_CAPACITY = 4096 };

static const double grace = 3;           // seconds for a worker that keeps time itself to act on it
static const double longest_closing = 7; // as in python/baton/bridge/ending.py
static const double noticeable_pause = 1;

EnvWorker *env_worker_start(Spawner *spawner, const ServicePlan *plan, Error *error) {
    Child child;
    if (!spawner_spawn(spawner, serve_plan, plan, &child, error))
        return NULL;
    fcntl(child.socket, F_SETFL, O_NONBLOCK);
    EnvWorker *worker = NEW(EnvWorker, 1);
    *worker = (EnvWorker){plan, spawner, child, {child.socket, plan->kind == SERVICE_PYTHON}, clock_now()};
    json_t *setup = plan_setup(plan);
    wire_put(&worker->wire, setup);
    json_decref(setup);
    return worker;
}

int env_worker_kill(EnvWorker *worker) {
    return spawner_kill(worker->spawner, &worker->child);
}

// One that has yet to start has nothing to keep, and Baton's own would only finish calls that nobody wants.
void env_worker_dismiss(EnvWorker *worker, double now) {
    bool is_busy = worker->running[LANE_SERIAL].count + worker->running[LANE_CONCURRENT].count > 0;
    bool is_users = worker->plan->kind == SERVICE_PYTHON || worker->plan->kind == SERVICE_PROGRAM;
    bool is_awaited = worker->offer && (is_users || !is_busy);
    worker->ends_by = is_awaited ? now + fmin(worker->plan->spec->timeout, longest_closing) + grace : 0;
    shutdown(worker->wire.socket, SHUT_WR);
}

bool env_worker_has_ended(EnvWorker *worker, double now) {
    bool is_open = wire_fill(&worker->wire);
    worker->wire.taken = worker->wire.in.size; // unread, it might wait to write
    if (is_open && now >= worker->ends_by && worker->ends_by > 0)
        log_warning("%s did not end in time, and is killed", plan_name(worker->plan));
    return !is_open || now >= worker->ends_by;
}

bool env_worker_is_paused(EnvWorker *worker) {
    Pause pause = spawner_look_for_pause(worker->spawner, &worker->child);
    if (pause != PAUSE_NONE)
        worker->paused_by = clock_now();
    return pause == PAUSE_LASTS;
}

void env_worker_free(EnvWorker *worker) {
    wire_free(&worker->wire);
    json_decref(worker->offer);
    free(worker->residents.items);
    free(worker);
}

bool env_worker_has_room(const EnvWorker *worker, Lane lane) {
    return worker->offer && worker->running[lane].count < (lane == LANE_SERIAL ? 1 : worker->capacity);
}

bool env_worker_is_idle(const EnvWorker *worker) {
    for (Lane lane = 0; lane < LANES; lane++)
        if (worker->waiting[lane].count > 0 || worker->running[lane].count > 0)
            return false;
    return worker->residents.count == 0;
}

void env_worker_send(EnvWorker *worker, EnvCall *call, double now) {
    static const char *const types[] = {"score", "open", "call", "close"}; // by CallKind
    CallKind kind = call->request.route.kind;
    call->id = ++worker->calls_sent;
    call->sent_at = now;
    json_t *message = call->request.message;
    json_object_set_new(message, "type", json_string(types[kind]));
    json_object_set_new(message, "id", json_integer(call->id));
    if (kind == CALL_SCORE || kind == CALL_OPEN)
        json_object_set_new(message, kind == CALL_SCORE ? "reward" : "environment",
                            json_integer(call->to.local_target));
    wire_put(&worker->wire, message);
    queue_push(&worker->running[call->to.lane], call);
}

static bool hear_offer(EnvWorker *worker, json_t *offer, Error *error) {
    if (!offer_check(offer, worker->plan, error))
        return false;
    json_int_t capacity = json_integer_value(json_object_get(offer, "capacity"));
    worker->capacity = capacity > 0 ? (int32_t)SMALLER(capacity, MAX_CAPACITY) : DEFAULT_CAPACITY;
    worker->offer = json_incref(offer);
    return true;
}

// A pause runs out every limit on time within a call, the reward's own too, so its reply cannot be trusted.
static bool is_spoilt_by_pause(EnvWorker *worker, EnvCall *call) {
    if (!call->may_repeat ||
        clock_now() - call->sent_at < fmin(noticeable_pause, worker->plan->spec->timeout))
        return false;
    env_worker_is_paused(worker);
    return worker->paused_by >= call->sent_at && call_repeats(call, true);
}

static bool hear_reply(EnvWorker *worker, json_t *reply, WorkerNews *news, Error *error) {
    int64_t id = json_integer_value(json_object_get(reply, "id"));
    EnvCall *call = NULL;
    for (Lane lane = 0; lane < LANES && !call; lane++)
        call = queue_find(&worker->running[lane], id);
    if (map_is(reply, "progress")) { // which may trail its call
        if (call && call->request.route.kind == CALL_TOOL)
            news->progress(news->context, call,
                           fmax(json_number_value(json_object_get(reply, "seconds")), 0));
        return true;
    }
    if (!call || !(map_is(reply, "result") || map_is(reply, "error")))
        return error_set(error, "%s sent a message that answers none of its calls", plan_name(worker->plan));
    queue_remove(&worker->running[call->to.lane], call);
    if (is_spoilt_by_pause(worker, call)) {
        queue_push(&worker->spoilt, call);
        return true;
    }
    call->reply = json_incref(reply);
    queue_push(&news->finished, call);
    return true;
}

bool env_worker_hear(EnvWorker *worker, WorkerNews *news, Error *error) {
    for (json_t *message; (message = wire_take(&worker->wire));) {
        bool ok =
            worker->offer ? hear_reply(worker, message, news, error) : hear_offer(worker, message, error);
        json_decref(message);
        if (!ok)
            return false;
    }
    return !worker->wire.is_broken ||
           error_set(error, "%s sent what is not a frame with a %s map, within %d MiB%s",
                     plan_name(worker->plan), worker->wire.speaks_json ? "JSON" : "msgpack",
                     WIRE_MAX_REPLY_BYTES >> 20,
                     worker->plan->program ? "; it must print nothing else to its standard output" : "");
}

double env_worker_call_deadline(const EnvWorker *worker, const EnvCall *call) {
    // These end a late call themselves, which spares their other calls and their environment objects.
    bool keeps_time = worker->plan->kind == SERVICE_PYTHON || worker->plan->kind == SERVICE_HTTP;
    return call->sent_at + worker->plan->spec->timeout + (keeps_time ? grace : 0);
}

double env_worker_deadline(const EnvWorker *worker) {
    if (!worker->offer)
        return worker->started_at + worker->plan->spec->start_timeout;
    double deadline = INFINITY;
    for (Lane lane = 0; lane < LANES; lane++)
        if (worker->running[lane].first)
            deadline = fmin(deadline, env_worker_call_deadline(worker, worker->running[lane].first));
    return deadline;
}
