#include "envs/pool/worker.h"

#include "base/clock.h"
#include "base/integers.h"
#include "envs/pool/directory.h"
#include "envs/serve/serve.h"

#include <fcntl.h>
#include <math.h>

enum { DEFAULT_CAPACITY = 256, MAX_CAPACITY = 4096 };

EnvWorker *env_worker_start(Spawner *spawner, const ServicePlan *plan, Error *error) {
    Child child;
    if (!spawner_spawn(spawner, serve_plan, plan, &child, error))
        return NULL;
    fcntl(child.socket, F_SETFL, O_NONBLOCK);
    EnvWorker *worker = NEW(EnvWorker, 1);
    *worker = (EnvWorker){plan, child, {child.socket}, clock_now()};
    Fields setup = {0};
    plan_write_setup(plan, &setup);
    wire_put(&worker->wire, &setup, NULL);
    fields_free(&setup);
    return worker;
}

int env_worker_kill(EnvWorker *worker, Spawner *spawner) {
    return spawner_kill(spawner, &worker->child);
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
    Fields head = {0};
    fields_text(&head, "type", types[kind]);
    fields_integer(&head, "id", call->id);
    if (kind == CALL_SCORE || kind == CALL_OPEN)
        fields_integer(&head, kind == CALL_SCORE ? "reward" : "environment", call->local_target);
    wire_put(&worker->wire, &head, &call->request.fields);
    fields_free(&head);
    queue_push(&worker->running[call->lane], call);
}

static bool hear_offer(EnvWorker *worker, json_t *offer, Error *error) {
    if (!offer_check(offer, worker->plan, error))
        return false;
    json_int_t capacity = json_integer_value(json_object_get(offer, "capacity"));
    worker->capacity = capacity > 0 ? (int32_t)SMALLER(capacity, MAX_CAPACITY) : DEFAULT_CAPACITY;
    worker->offer = json_incref(offer);
    return true;
}

static bool hear_reply(EnvWorker *worker, const json_t *reply, Packed frame, WorkerNews *news, Error *error) {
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
    queue_remove(&worker->running[call->lane], call);
    buffer_append(&call->reply, frame.at, (size_t)(frame.end - frame.at));
    queue_push(&news->finished, call);
    return true;
}

bool env_worker_hear(EnvWorker *worker, WorkerNews *news, Error *error) {
    Packed frame;
    for (FrameStatus status;
         (status = wire_take(&worker->wire, WIRE_MAX_REPLY_BYTES, &frame)) != FRAME_PARTIAL;) {
        json_t *message = status == FRAME_WHOLE ? unpack_map(frame) : NULL;
        if (!message)
            return error_set(error, "%s sent what is not a frame with a msgpack map, within %d MiB%s",
                             plan_name(worker->plan), WIRE_MAX_REPLY_BYTES >> 20,
                             worker->plan->program ? "; it must print nothing else to its standard output"
                                                   : "");
        bool ok = worker->offer ? hear_reply(worker, message, frame, news, error)
                                : hear_offer(worker, message, error);
        json_decref(message);
        if (!ok)
            return false;
    }
    return true;
}

double env_worker_call_deadline(const EnvWorker *worker, const EnvCall *call) {
    // These end a late call themselves, which spares their other calls and their environment objects.
    const double grace = 3;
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
