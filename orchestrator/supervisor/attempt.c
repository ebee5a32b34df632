#include "orchestrator/supervisor/attempt.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/supervisor/launcher.h"
#include "orchestrator/supervisor/sentinel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LOOK_MILLISECONDS = 250 };
// The job's own watchdog knows more, and gets this long to speak first.
enum { WATCHDOG_SECONDS = 3 };
// However short `timeout` is, ssh and a scheduler get this long to start a rank.
enum { LAUNCH_SECONDS = 60 };

typedef struct {
    double silence; // in seconds
    char phase[32]; // empty until the first
} Heartbeat;

typedef struct {
    Supervision *shared;
    pid_t launcher;
    int output; // of mpirun, or -1 once it has ended
    Buffer unread;
    int32_t ranks;
    Heartbeat *heartbeats; // each rank's last
    double checked_at;
    // Outside Slurm, SIGTERM on one of several hosts means that it shuts down, and the others should go on.
    bool stops_on_sigterm;
    bool is_asked_to_save, is_ending, has_ended;
    Outcome outcome;
} LaunchAttempt;

static void await_news(Supervision *shared, int output) {
    struct pollfd watched[] = {{shared->stops.signals, POLLIN}, {output, POLLIN}};
    poll(watched, LENGTH(watched), LOOK_MILLISECONDS);
    stop_requests_update(&shared->stops);
    if (folder_lease_renew(&shared->lease))
        stop_requests_raise(&shared->stops, URGENCY_PROMPT);
}

void attempt_back_off(Supervision *shared, double seconds) {
    for (double end = clock_now() + seconds; clock_now() < end && shared->stops.urgency == URGENCY_NONE;)
        await_news(shared, -1);
}

void attempt_fail(Supervision *shared, const char *cause) {
    error_format(&shared->cause, "%s", cause);
    log_info("baton: %s", cause);
}

void attempt_end_trial(Supervision *shared, const char *refusal) {
    if (shared->trial.text[0])
        folder_lease_answer(&shared->lease, shared->trial.text, refusal);
    shared->trial = (Ticket){0};
}

static void take_rescale(Outcome *outcome, const json_t *event) {
    json_t *settings = json_object_get(event, "settings");
    const char *ticket = json_string_value(json_object_get(event, "ticket"));
    if (!ticket) {
        json_object_update(outcome->made, settings);
    } else if (!outcome->wanted) {
        outcome->wanted = json_incref(settings);
        snprintf(outcome->ticket.text, sizeof outcome->ticket.text, "%s", ticket);
    }
}

static void take_heartbeat(LaunchAttempt *attempt, json_t *event) {
    int rank;
    const char *phase;
    if (json_unpack(event, "{s:i, s:s}", "rank", &rank, "phase", &phase) != 0 || rank < 0 ||
        rank >= attempt->ranks)
        return;
    attempt->heartbeats[rank].silence = 0;
    snprintf(attempt->heartbeats[rank].phase, sizeof attempt->heartbeats[rank].phase, "%s", phase);
}

static bool check_heartbeats(LaunchAttempt *attempt, Error *error) {
    const Job *job = attempt->shared->lease.job;
    // A longer gap means that we were suspended ourselves, and could not have heard anyone.
    const double longest_gap = 2, limit = job->timeout + sentinel_period(job) + WATCHDOG_SECONDS;
    double now = clock_now(), gap = SMALLER(now - attempt->checked_at, longest_gap), worst = 0;
    attempt->checked_at = now;
    Buffer silent = {0};
    for (int32_t rank = 0; rank < attempt->ranks; rank++) {
        Heartbeat *last = &attempt->heartbeats[rank];
        last->silence += gap;
        if (last->silence <= (last->phase[0] ? limit : LARGER(limit, LAUNCH_SECONDS)))
            continue;
        worst = LARGER(worst, last->silence);
        buffer_format(&silent, "; rank %d, %s%s", rank,
                      last->phase[0] ? "last seen in " : "which never started", last->phase);
    }
    bool ok =
        silent.size == 0 || error_set(error, "no sign of life for %.0f s (see the setting `timeout`) from%s",
                                      worst, silent.data + 1);
    buffer_free(&silent);
    return ok;
}

static void take_event(LaunchAttempt *attempt, json_t *event) {
    Supervision *shared = attempt->shared;
    shared->has_heard_ranks |= !rank_event_is(event, EVENT_FAILED);
    if (rank_event_is(event, EVENT_HEARTBEAT)) {
        take_heartbeat(attempt, event);
    } else if (rank_event_is(event, EVENT_FAILED) && json_is_string(json_object_get(event, "cause"))) {
        error_format(&shared->cause, "%s", json_string_value(json_object_get(event, "cause")));
    } else if (rank_event_is(event, EVENT_RUNNING)) {
        attempt->outcome.has_run = true;
        const char *id = json_string_value(json_object_get(event, "run"));
        folder_lease_join(&shared->lease, id ? id : "", json_string_value(json_object_get(event, "folder")));
        attempt_end_trial(shared, NULL);
    } else if (rank_event_is(event, EVENT_RESCALED)) {
        take_rescale(&attempt->outcome, event);
    } else if (rank_event_is(event, EVENT_STOPPING)) {
        attempt->is_asked_to_save = true;
        stop_requests_raise(&shared->stops, URGENCY_SAVE);
    } else if (rank_event_is(event, EVENT_SIGTERM) && attempt->stops_on_sigterm) {
        stop_requests_raise(&shared->stops, URGENCY_PROMPT);
    } else if (rank_event_is(event, EVENT_ENDED)) {
        attempt->has_ended = true;
        attempt->outcome.status = (int)json_integer_value(json_object_get(event, "status"));
    }
}

static void read_output(LaunchAttempt *attempt) {
    char chunk[4096];
    ssize_t size = -1;
    while (attempt->output >= 0 && (size = read(attempt->output, chunk, sizeof chunk)) > 0) {
        buffer_append(&attempt->unread, chunk, (size_t)size);
        for (json_t *event; (event = rank_event_take(&attempt->unread, stdout)); json_decref(event))
            take_event(attempt, event);
    }
    if (size == 0) {
        close(attempt->output);
        attempt->output = -1;
    }
}

static void end_launch(LaunchAttempt *attempt) {
    attempt->is_ending = true;
    kill(attempt->launcher, SIGTERM);
    kill(attempt->launcher, SIGCONT);
}

// Until it runs, a job has nothing new to save, and SIGUSR1 could find a process that it would kill.
static void act(LaunchAttempt *attempt) {
    Urgency urgency = attempt->shared->stops.urgency;
    bool has_run = attempt->outcome.has_run;
    Error error;
    if (urgency >= (has_run ? URGENCY_AT_ONCE : URGENCY_PROMPT)) {
        end_launch(attempt);
    } else if (!check_heartbeats(attempt, &error)) {
        attempt_fail(attempt->shared, error.message);
        end_launch(attempt);
    } else if (urgency != URGENCY_NONE && has_run && !attempt->is_asked_to_save) {
        attempt->is_asked_to_save = true;
        kill(attempt->launcher, SIGUSR1);
    }
}

Outcome attempt_run(Supervision *shared, const Launch *launch) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        fatal("cannot make a pipe for mpirun: %s", strerror(errno));
    shared->cause = (Error){0};
    setenv(SUPERVISED_VARIABLE, "1", true);
    LaunchAttempt attempt = {shared,
                             launcher_start(launch, ends[1]),
                             ends[0],
                             .ranks = launch->ranks,
                             .heartbeats = NEW(Heartbeat, launch->ranks),
                             .checked_at = clock_now(),
                             .stops_on_sigterm = launch->hosts.count == 0 || mpirun_is_under_slurm(),
                             .outcome.made = json_object()};
    close(ends[1]);
    while (!launcher_has_ended(attempt.launcher)) {
        await_news(shared, attempt.output);
        read_output(&attempt);
        if (!attempt.is_ending)
            act(&attempt);
    }
    int status = launcher_finish(attempt.launcher);
    read_output(&attempt);
    // Only the ranks can say that the job is done: Open MPI 5 may exit with 0 when it loses a host.
    if (!attempt.has_ended && status == EXIT_DONE)
        attempt_fail(shared, "mpirun ended before the job did");
    if (!attempt.has_ended)
        attempt.outcome.status = status == EXIT_DONE ? EXIT_FAILED : status;
    fputs(buffer_text(&attempt.unread), stdout);
    if (attempt.outcome.has_run)
        folder_lease_tidy(&shared->lease);
    if (attempt.output >= 0)
        close(attempt.output);
    buffer_free(&attempt.unread);
    free(attempt.heartbeats);
    return attempt.outcome;
}
