#include "orchestrator/control/operator.h"

#include "base/clock.h"
#include "base/log.h"
#include "orchestrator/control/control_folder.h"
#include "orchestrator/control/control_server.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/control/request.h"
#include "orchestrator/rpc/messages.h"
#include "orchestrator/spec/hosts.h"
#include "orchestrator/store/held_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

// The control server's numbers begin at 1.
enum { OWN_REQUEST = 0 };

typedef struct {
    int64_t number;
    json_t *request;
} Pending;

// What the relay passes on. MESSAGE_QUIT has no content.
typedef struct {
    int64_t number;
    json_t *content;
} Answer;

struct Operator {
    Link *link;
    HeldFolder folder;
    ControlServer *server;
    HostList hosts;
    VECTOR(Pending) pending; // that the controller has not answered
    double deadline;         // of the job's time limit
    bool is_stopping;
    pthread_t serving, relay;
    int answers[2]; // a pipe of Answers
};

static double started_at;

static sigset_t stop_signal(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

void operator_hold_signal(void) {
    sigset_t signals = stop_signal();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    started_at = clock_now();
}

static void forward(Operator *self, int64_t number, json_t *request) {
    PUSH(&self->pending, (Pending){number, request});
    message_send_json(self->link, controller_address, (Message){MESSAGE_COMMAND, number}, request);
}

// The controller knows nothing of hosts.
static bool check_hosts(const Operator *self, const json_t *request, Error *error) {
    if (json_object_get(request, "hosts"))
        return rank_is_supervised() ||
               error_set(error,
                         "this job runs under its user's own mpirun, so it cannot move to other hosts; "
                         "stop it, and launch it there");
    int32_t workers = (int32_t)json_integer_value(json_object_get(request, "workers"));
    return !rank_is_supervised() || hosts_check_room(&self->hosts, workers, error) ||
           error_set(error, "%s; name all that it should use with --hosts", error->message);
}

static void take_request(void *context, int64_t number, json_t *request) {
    Operator *self = context;
    Error error;
    if (!check_hosts(self, request, &error)) {
        control_server_answer(self->server, number, request_refusal(error.message));
        json_decref(request);
        return;
    }
    if (request_is(request, "rescale"))
        json_object_set_new(request, "can_relaunch", json_boolean(rank_is_supervised()));
    if (request_is(request, "stop")) {
        json_object_set_new(request, "reason", json_string("command"));
        rank_event_send(EVENT_STOPPING, json_object());
    }
    forward(self, number, request);
}

static void stop_if_due(Operator *self) {
    sigset_t signals = stop_signal();
    bool is_signalled = sigtimedwait(&signals, NULL, &(struct timespec){0}) == SIGUSR1;
    if (self->is_stopping || !(is_signalled || clock_now() >= self->deadline))
        return;
    self->is_stopping = true;
    self->deadline = INFINITY;
    rank_event_send(EVENT_STOPPING, json_object());
    json_t *request = request_create("stop");
    json_object_set_new(request, "reason", json_string(is_signalled ? "signal" : "time limit"));
    forward(self, OWN_REQUEST, request);
}

// The supervisor hears of a rescale before the user does, so that one that was confirmed outlasts a crash.
static void announce_rescale(const json_t *request, json_t *answer) {
    json_t *settings = json_object();
    request_add_settings(request, settings);
    json_object_update(settings, json_object_get(answer, "overrides"));
    if (json_object_get(answer, "relaunch")) // the supervisor will say how it went, under this ticket
        json_object_set_new(answer, "ticket", json_string(ticket_draw().text));
    rank_event_send(EVENT_RESCALED, json_pack("{s:o, s:O*}", "settings", settings, "ticket",
                                              json_object_get(answer, "ticket")));
}

static void deliver(Operator *self, Answer answer) {
    for (size_t i = 0; i < self->pending.count; i++) {
        json_t *request = self->pending.items[i].request;
        if (self->pending.items[i].number != answer.number)
            continue;
        if (request_is(request, "rescale") && json_is_true(json_object_get(answer.content, "ok")) &&
            !json_is_true(json_object_get(request, "dry_run")))
            announce_rescale(request, answer.content);
        json_decref(request);
        self->pending.items[i] = self->pending.items[--self->pending.count];
    }
    if (answer.number == OWN_REQUEST && !json_is_true(json_object_get(answer.content, "ok"))) {
        log_warning("the job goes on, since it could not save: %s",
                    json_string_value(json_object_get(answer.content, "error")));
        self->is_stopping = false;
    }
    control_server_answer(self->server, answer.number, answer.content);
}

static void *serve(void *context) {
    Operator *self = context;
    for (Error error;;) {
        if (!held_folder_check(&self->folder, &error))
            fatal("%s", error.message);
        stop_if_due(self);
        control_server_serve(self->server, self->answers[0]);
        for (Answer answer; read(self->answers[0], &answer, sizeof answer) == sizeof answer;) {
            if (!answer.content)
                return NULL;
            deliver(self, answer);
        }
    }
}

// A link cannot be polled along with sockets, so this thread sleeps on it.
static void *relay(void *context) {
    Operator *self = context;
    for (bool quits = false; !quits;) {
        Message message;
        message_await(self->link, &message);
        quits = message.kind == MESSAGE_QUIT;
        Answer answer = {message.tag, quits ? NULL : message_json(&message)};
        REQUIRE(TEMP_FAILURE_RETRY(write(self->answers[1], &answer, sizeof answer)) == sizeof answer);
        message_free(&message);
    }
    return NULL;
}

Operator *operator_start(const Job *job, Link *link) {
    HeldFolder folder;
    Error error;
    if (!held_folder_open(&folder, job->output, &error))
        fatal("%s", error.message);
    Operator *self = NEW(Operator, 1);
    *self = (Operator){link, folder, control_server_open(folder.path, take_request, self),
                       .deadline = job->time_limit > 0 ? started_at + job->time_limit : INFINITY};
    REQUIRE(hosts_of_job(&self->hosts, job, &error)); // it was checked on loading
    char *place = realpath(folder.path, NULL);
    rank_event_send(EVENT_RUNNING,
                    json_pack("{s:s, s:o?}", "run", folder.id.text, "folder", json_string(place)));
    free(place);
    if (pipe2(self->answers, O_CLOEXEC) != 0 || fcntl(self->answers[0], F_SETFL, O_NONBLOCK) != 0 ||
        pthread_create(&self->serving, NULL, serve, self) != 0 ||
        pthread_create(&self->relay, NULL, relay, self) != 0)
        fatal("cannot start the threads that take requests");
    return self;
}

void operator_stop(Operator *self) {
    if (!self)
        return;
    pthread_join(self->relay, NULL);
    pthread_join(self->serving, NULL);
    control_server_close(self->server);
    held_folder_close(&self->folder);
    for (size_t i = 0; i < self->pending.count; i++)
        json_decref(self->pending.items[i].request);
    free(self->pending.items);
    free(self->hosts.items);
    close(self->answers[0]);
    close(self->answers[1]);
    free(self);
}
