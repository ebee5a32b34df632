#include "envs/pool/service.h"

#include "base/clock.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static const double glance = 0.005; // seconds between looks at workers that are ending

int32_t service_count_ready(const EnvService *service) {
    int32_t ready = 0;
    for (size_t i = 0; i < service->workers.count; i++)
        ready += service->workers.items[i]->offer != NULL;
    return ready;
}

static void unlist(EnvService *service, const EnvWorker *worker) {
    size_t at = 0;
    while (service->workers.items[at] != worker)
        at++;
    service->workers.items[at] = service->workers.items[--service->workers.count];
}

static EnvWorker *add_worker(EnvService *service) {
    EnvWorker *worker = env_worker_start(service->spawner, service->plan, &service->start_error);
    if (worker)
        PUSH(&service->workers, worker);
    else
        service->failed_starts++;
    return worker;
}

// How a worker was lost.
typedef struct {
    Error cause;
    bool is_from_outside; // it was killed or paused, and did not crash or exit
    double now;           // no call is overdue at 0
} Loss;

// A reward is asked for again, so that a worker's loss by other hands changes no result. It then goes alone,
// in case it was killed by a call beside it. A tool may have had its effect, and is not repeated.
static void settle_calls(EnvService *service, EnvWorker *worker, const Loss *loss) {
    CallQueue *finished = &service->news->finished;
    for (Lane lane = 0; lane < LANES; lane++) {
        for (EnvCall *call; (call = queue_pop(&worker->running[lane]));) {
            bool was_paused = worker->paused_by >= call->sent_at;
            if (!was_paused && loss->now >= env_worker_call_deadline(worker, call)) {
                call_fail(call, finished, "timed out after %g s", service->plan->spec->timeout);
            } else if (call_repeats(call, loss->is_from_outside || was_paused)) {
                call->to.lane = LANE_SERIAL;
                queue_push(&service->waiting[LANE_SERIAL], call);
            } else {
                call_fail(call, finished, "%s", loss->cause.message);
            }
        }
        for (EnvCall *call; (call = queue_pop(&worker->waiting[lane]));)
            call_fail(call, finished, "the episode's environment is lost: %s", loss->cause.message);
    }
}

static void describe_end(const EnvWorker *worker, int status, Error *error) {
    const char *name = plan_name(worker->plan), *when = worker->offer ? "" : " before it was ready";
    if (WIFSIGNALED(status))
        error_format(error, "%s died%s: %s", name, when, strsignal(WTERMSIG(status)));
    else
        error_format(error, "%s exited with status %d%s", name, WEXITSTATUS(status), when);
}

// Code that has loaded before will load again, unless the kills go on for as long as a start may take.
static void note_failed_start(EnvService *service, const Loss *loss) {
    double now = clock_now();
    service->start_error = loss->cause;
    if (service->lacking_since == 0)
        service->lacking_since = now;
    bool is_excused = loss->is_from_outside && service->has_started &&
                      now < service->lacking_since + service->plan->spec->start_timeout;
    service->failed_starts += !is_excused;
}

// Episodes that waited for a worker to start have lost nothing with it.
static void pass_on_residents(EnvService *service, EnvWorker *worker) {
    EnvWorker *heir = worker->residents.count > 0 ? add_worker(service) : NULL;
    for (size_t i = 0; heir && i < worker->residents.count; i++)
        PUSH(&heir->residents, worker->residents.items[i]);
    for (Lane lane = 0; heir && lane < LANES; lane++) {
        heir->waiting[lane] = worker->waiting[lane];
        worker->waiting[lane] = (CallQueue){0};
    }
}

// A loss without a cause is that of a worker which went by itself.
static void lose(EnvService *service, EnvWorker *worker, Loss loss) {
    int status = env_worker_kill(worker);
    if (!*loss.cause.message) {
        describe_end(worker, status, &loss.cause);
        int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        loss.is_from_outside = signal == SIGKILL || signal == SIGTERM || signal == SIGHUP;
    }
    if (worker->offer) {
        service->replaced++;
    } else {
        note_failed_start(service, &loss);
        pass_on_residents(service, worker);
    }
    settle_calls(service, worker, &loss);
    unlist(service, worker);
    env_worker_free(worker);
}

void service_hear(EnvService *service, EnvWorker *worker) {
    bool was_ready = worker->offer, is_open = wire_fill(&worker->wire);
    Loss loss = {0};
    bool is_sound = env_worker_hear(worker, service->news, &loss.cause);
    for (EnvCall *call; (call = queue_pop(&worker->spoilt));)
        queue_push(&service->waiting[call->to.lane], call);
    if (!is_sound || !is_open) {
        lose(service, worker, loss);
    } else if (!was_ready && worker->offer) {
        service->failed_starts = 0;
        service->lacking_since = 0;
        service->has_started = true;
    }
}

static bool has_overdue_worker(const EnvService *service, double now) {
    for (size_t i = 0; i < service->workers.count; i++)
        if (now >= env_worker_deadline(service->workers.items[i]))
            return true;
    return false;
}

// All that are paused go together, or a call that is made again could wait in one after the other.
void service_expire(EnvService *service, double now) {
    const char *name = plan_name(service->plan);
    for (size_t i = has_overdue_worker(service, now) ? service->workers.count : 0; i-- > 0;) {
        EnvWorker *worker = service->workers.items[i];
        Loss loss = {.is_from_outside = env_worker_is_paused(worker), .now = now};
        if (loss.is_from_outside)
            error_format(&loss.cause, "%s was paused", name);
        else if (now < env_worker_deadline(worker))
            continue;
        else if (worker->offer)
            error_format(&loss.cause, "%s was ended over another call, which timed out", name);
        else
            error_format(&loss.cause, "%s was not ready in %g s (see env.start_timeout)", name,
                         service->plan->spec->start_timeout);
        lose(service, worker, loss);
    }
}

double service_deadline(const EnvService *service) {
    double deadline = service->leaving.count > 0 ? clock_now() + glance : INFINITY;
    for (size_t i = 0; i < service->workers.count; i++)
        deadline = fmin(deadline, env_worker_deadline(service->workers.items[i]));
    return deadline;
}

static void dismiss(EnvService *service, EnvWorker *worker, double now) {
    env_worker_dismiss(worker, now);
    unlist(service, worker);
    PUSH(&service->leaving, worker);
}

static void see_off(EnvService *service, double now) {
    for (size_t i = service->leaving.count; i-- > 0;) {
        EnvWorker *worker = service->leaving.items[i];
        if (!env_worker_has_ended(worker, now))
            continue;
        env_worker_kill(worker);
        env_worker_free(worker);
        service->leaving.items[i] = service->leaving.items[--service->leaving.count];
    }
}

static void keep_size(EnvService *service) {
    for (size_t i = service->workers.count; i-- > 0;) {
        EnvWorker *worker = service->workers.items[i];
        worker->is_retiring = i >= (size_t)service->size;
        if (worker->is_retiring && env_worker_is_idle(worker))
            dismiss(service, worker, clock_now());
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
    see_off(service, now);
    keep_size(service);
    for (Lane lane = 0; lane < LANES; lane++)
        dispatch(service, lane, now);
    // A worker that is gone is found when its socket is read, after whatever it said last.
    for (size_t i = 0; i < service->workers.count; i++)
        wire_flush(&service->workers.items[i]->wire);
}

void service_dismiss(EnvService *service, double now) {
    while (service->workers.count > 0)
        dismiss(service, service->workers.items[0], now);
}

void service_free(EnvService *service) {
    for (see_off(service, clock_now()); service->leaving.count > 0; see_off(service, clock_now()))
        clock_sleep(glance);
    free(service->workers.items);
    free(service->leaving.items);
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
