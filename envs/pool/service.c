#include "envs/pool/service.h"

#include <math.h>
#include <string.h>
#include <sys/wait.h>

int32_t service_count_ready(const EnvService *service) {
    int32_t ready = 0;
    for (size_t i = 0; i < service->workers.count; i++)
        ready += service->workers.items[i]->offer != NULL;
    return ready;
}

static void forget(EnvService *service, EnvWorker *worker) {
    size_t at = 0;
    while (service->workers.items[at] != worker)
        at++;
    service->workers.items[at] = service->workers.items[--service->workers.count];
    env_worker_free(worker);
}

// A reward is asked for again, so that a worker's death by other hands changes no result. The second time it
// goes alone, in case it was killed by a call beside it. A tool may have had its effect, and is not repeated.
static void settle_calls(EnvService *service, EnvWorker *worker, const char *cause, double now) {
    CallQueue *finished = &service->news->finished;
    for (Lane lane = 0; lane < LANES; lane++) {
        for (EnvCall *call; (call = queue_pop(&worker->running[lane]));) {
            if (now >= env_worker_call_deadline(worker, call)) {
                call_fail(call, finished, "timed out after %g s", service->plan->spec->timeout);
            } else if (call->may_repeat) {
                call->may_repeat = false;
                call->lane = LANE_SERIAL;
                queue_push(&service->waiting[LANE_SERIAL], call);
            } else {
                call_fail(call, finished, "%s", cause);
            }
        }
        for (EnvCall *call; (call = queue_pop(&worker->waiting[lane]));)
            call_fail(call, finished, "the episode's environment is lost: %s", cause);
    }
}

static void describe_end(const EnvWorker *worker, int status, Error *error) {
    const char *name = plan_name(worker->plan), *when = worker->offer ? "" : " before it was ready";
    if (WIFSIGNALED(status))
        error_format(error, "%s died%s: %s", name, when, strsignal(WTERMSIG(status)));
    else
        error_format(error, "%s exited with status %d%s", name, WEXITSTATUS(status), when);
}

// `cause` is NULL for a worker that went by itself. No call is overdue at a `now` of 0.
static void lose(EnvService *service, EnvWorker *worker, const Error *cause, double now) {
    int status = env_worker_kill(worker, service->spawner);
    Error error;
    if (cause)
        error = *cause;
    else
        describe_end(worker, status, &error);
    if (worker->offer) {
        service->replaced++;
    } else {
        service->failed_starts++;
        service->start_error = error;
    }
    settle_calls(service, worker, error.message, now);
    forget(service, worker);
}

void service_hear(EnvService *service, EnvWorker *worker) {
    bool was_ready = worker->offer, is_open = wire_fill(&worker->wire);
    Error error;
    if (!env_worker_hear(worker, service->news, &error))
        lose(service, worker, &error, 0);
    else if (!is_open)
        lose(service, worker, NULL, 0);
    else if (!was_ready && worker->offer)
        service->failed_starts = 0;
}

void service_expire(EnvService *service, double now) {
    for (size_t i = service->workers.count; i-- > 0;) {
        EnvWorker *worker = service->workers.items[i];
        if (now < env_worker_deadline(worker))
            continue;
        Error error;
        if (worker->offer)
            error_format(&error, "%s was ended over another call, which timed out", plan_name(worker->plan));
        else
            error_format(&error, "%s was not ready in %g s (see env.start_timeout)", plan_name(worker->plan),
                         service->plan->spec->start_timeout);
        lose(service, worker, &error, now);
    }
}

double service_deadline(const EnvService *service) {
    double deadline = INFINITY;
    for (size_t i = 0; i < service->workers.count; i++)
        deadline = fmin(deadline, env_worker_deadline(service->workers.items[i]));
    return deadline;
}

static EnvWorker *add_worker(EnvService *service) {
    EnvWorker *worker = env_worker_start(service->spawner, service->plan, &service->start_error);
    if (worker)
        PUSH(&service->workers, worker);
    else
        service->failed_starts++;
    return worker;
}

static void keep_size(EnvService *service) {
    for (size_t i = service->workers.count; i-- > 0;) {
        EnvWorker *worker = service->workers.items[i];
        worker->is_retiring = i >= (size_t)service->size;
        if (worker->is_retiring && env_worker_is_idle(worker)) {
            env_worker_kill(worker, service->spawner);
            forget(service, worker);
        }
    }
    while (service->workers.count < (size_t)service->size && add_worker(service))
        continue;
}

static EnvWorker *least_busy(const EnvService *service, Lane lane) {
    EnvWorker *best = NULL;
    for (size_t i = 0; i < service->workers.count; i++) {
        EnvWorker *worker = service->workers.items[i];
        if (!worker->is_retiring && env_worker_has_room(worker, lane) &&
            (!best || worker->running[lane].count < best->running[lane].count))
            best = worker;
    }
    return best;
}

static void dispatch(EnvService *service, Lane lane, double now) {
    for (size_t i = 0; i < service->workers.count; i++) {
        EnvWorker *worker = service->workers.items[i];
        while (worker->waiting[lane].count > 0 && env_worker_has_room(worker, lane))
            env_worker_send(worker, queue_pop(&worker->waiting[lane]), now);
    }
    for (EnvWorker *worker; service->waiting[lane].count > 0 && (worker = least_busy(service, lane));)
        env_worker_send(worker, queue_pop(&service->waiting[lane]), now);
}

void service_advance(EnvService *service, double now) {
    keep_size(service);
    for (Lane lane = 0; lane < LANES; lane++)
        dispatch(service, lane, now);
    // A worker that is gone is found when its socket is read, after whatever it said last.
    for (size_t i = 0; i < service->workers.count; i++)
        wire_flush(&service->workers.items[i]->wire);
}

void service_free(EnvService *service) {
    for (size_t i = 0; i < service->workers.count; i++) {
        env_worker_kill(service->workers.items[i], service->spawner);
        env_worker_free(service->workers.items[i]);
    }
    free(service->workers.items);
}

static bool is_home_of(const EnvWorker *worker, int64_t home) {
    for (size_t i = 0; i < worker->residents.count; i++)
        if (worker->residents.items[i].home == home)
            return true;
    return false;
}

EnvWorker *service_house(EnvService *service, Resident resident) {
    service->size += service->size == 0;
    keep_size(service);
    EnvWorker *best = NULL;
    for (size_t i = 0; i < service->workers.count; i++) {
        EnvWorker *worker = service->workers.items[i];
        if (is_home_of(worker, resident.home)) {
            best = worker;
            break;
        }
        if (!worker->is_retiring && (!best || worker->residents.count < best->residents.count))
            best = worker;
    }
    if (best)
        PUSH(&best->residents, resident);
    return best;
}

static Resident *find_resident(const EnvWorker *worker, int64_t episode) {
    for (size_t i = 0; i < worker->residents.count; i++)
        if (worker->residents.items[i].episode == episode)
            return &worker->residents.items[i];
    return NULL;
}

EnvWorker *service_host_of(const EnvService *service, int64_t episode) {
    for (size_t i = 0; i < service->workers.count; i++)
        if (find_resident(service->workers.items[i], episode))
            return service->workers.items[i];
    return NULL;
}

void service_release(EnvWorker *host, int64_t episode) {
    Resident *resident = find_resident(host, episode);
    REQUIRE(resident);
    *resident = host->residents.items[--host->residents.count];
}
