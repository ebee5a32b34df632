#include "orchestrator/control/client.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "orchestrator/control/presence.h"
#include "orchestrator/store/run_folder.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LOOK_MILLISECONDS = 50, SILENCE_SECONDS = 900, MAX_ANSWER_BYTES = 1 << 26 };

// A wait for one process, which lasts only as long as that process does.
typedef struct {
    ControlFolder folder;
    const char *whom; // its presence
    Ticket launch;
    double deadline;
    Error *error;
    Reach reach; // once the wait is over
} Wait;

bool client_check_run(const char *run, Error *error) {
    bool is_run = run_folder_exists(run);
    if (!is_run && !folder_exists(run))
        return error_set(error, "%s: no such folder; a job makes its `output` when it has started up", run);
    return is_run || error_set(error, "%s: this is not a run's folder, which is a job's `output`", run);
}

static bool conclude(Wait *wait, Reach reach) {
    wait->reach = reach;
    return false;
}

// Close the folder after a failure too.
static bool begin(Wait *wait, const char *run, const char *whom, double patience, Error *error) {
    *wait = (Wait){.whom = whom, .deadline = clock_now() + patience, .error = error};
    if (!control_folder_open(&wait->folder, run, error))
        return conclude(wait, REACH_ERROR);
    Sighting sighting = presence_look(&wait->folder, whom);
    wait->launch = sighting.ticket;
    if (sighting.is_alive)
        return true;
    return conclude(wait, presence_look(&wait->folder, PRESENCE_SUPERVISOR).is_alive ? REACH_STARTING
                                                                                     : REACH_NOBODY);
}

static bool goes_on(Wait *wait) {
    Sighting sighting = presence_look(&wait->folder, wait->whom);
    if (!sighting.is_alive || strcmp(sighting.ticket.text, wait->launch.text) != 0)
        return conclude(wait, REACH_LOST);
    if (clock_now() < wait->deadline && sighting.age < SILENCE_SECONDS)
        return true;
    error_format(wait->error, "%s: the job does not answer; it may be paused", wait->folder.path);
    return conclude(wait, REACH_ERROR);
}

static void take_answer(Wait *wait, Buffer *text, json_t **answer) {
    *answer = json_loadb(buffer_text(text), text->size, 0, NULL);
    wait->reach = *answer ? REACH_ANSWERED : REACH_LOST;
    buffer_free(text);
}

// It fails from another host, where the socket's file leads nowhere.
static int connect_to(const ControlFolder *folder) {
    struct sockaddr_un address = control_folder_socket(folder);
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (line < 0 || connect(line, (struct sockaddr *)&address, sizeof address) == 0)
        return line;
    close(line);
    return -1;
}

// Sends what is left of the request, or else reads more of the answer. False when the job has hung up.
static bool converse(int line, const char **unsent, Buffer *answer) {
    char chunk[1 << 14];
    bool sends = **unsent;
    poll(&(struct pollfd){line, sends ? POLLOUT : POLLIN}, 1, 10 * LOOK_MILLISECONDS);
    ssize_t size =
        sends ? send(line, *unsent, strlen(*unsent), MSG_NOSIGNAL) : read(line, chunk, sizeof chunk);
    if (size > 0 && sends)
        *unsent += size;
    else if (size > 0)
        buffer_append(answer, chunk, (size_t)size);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static void ask_by_socket(Wait *wait, int line, const json_t *request, json_t **answer) {
    char *json = json_dumps(request, JSON_COMPACT), *text = string_format("%s\n", json);
    const char *unsent = text;
    Buffer received = {0};
    // The kernel hangs up for a job that has died, so only a silent one ends this early.
    while (converse(line, &unsent, &received) && (goes_on(wait) || wait->reach == REACH_LOST))
        continue;
    if (wait->reach != REACH_ERROR)
        take_answer(wait, &received, answer);
    buffer_free(&received);
    free(text);
    free(json);
}

// The last look comes after the process has gone, since it may have answered just before.
static void await_file(Wait *wait, const char *ticket, json_t **answer) {
    Buffer text = {0};
    for (bool is_last = false; !is_last; clock_sleep(LOOK_MILLISECONDS / 1e3)) {
        is_last = !goes_on(wait);
        Ticket any;
        if (control_folder_find(&wait->folder, CONTROL_ANSWER, 0, &any) &&
            control_folder_collect(&wait->folder, ticket, CONTROL_ANSWER, MAX_ANSWER_BYTES, &text)) {
            take_answer(wait, &text, answer);
            return;
        }
    }
}

static void ask_by_file(Wait *wait, const json_t *request, json_t **answer) {
    Ticket ticket = ticket_draw();
    if (control_folder_post(&wait->folder, ticket.text, CONTROL_REQUEST, request, wait->error))
        await_file(wait, ticket.text, answer);
    else if (goes_on(wait))
        wait->reach = REACH_ERROR;
    control_folder_withdraw(&wait->folder, ticket.text, CONTROL_REQUEST);
}

Reach client_ask(const char *run, const json_t *request, double patience, json_t **answer, Error *error) {
    Wait wait;
    if (begin(&wait, run, PRESENCE_JOB, patience, error)) {
        int line = connect_to(&wait.folder);
        if (line < 0) {
            ask_by_file(&wait, request, answer);
        } else {
            ask_by_socket(&wait, line, request, answer);
            close(line);
        }
    }
    control_folder_close(&wait.folder);
    return wait.reach;
}

Reach client_await_relaunch(const char *run, const char *ticket, json_t **answer, Error *error) {
    Wait wait;
    if (begin(&wait, run, PRESENCE_SUPERVISOR, INFINITY, error) || wait.reach != REACH_ERROR)
        await_file(&wait, ticket, answer);
    control_folder_close(&wait.folder);
    return wait.reach;
}

bool client_stop_supervisor(const char *run, Error *error) {
    Wait wait;
    json_t *nothing = json_object();
    if (begin(&wait, run, PRESENCE_SUPERVISOR, INFINITY, error) &&
        !control_folder_post(&wait.folder, CONTROL_STOP, "", nothing, error) && goes_on(&wait))
        wait.reach = REACH_ERROR;
    json_decref(nothing);
    control_folder_close(&wait.folder);
    return wait.reach != REACH_ERROR;
}

static bool await_exit(const char *run, const char *whom, Error *error) {
    Wait wait;
    if (begin(&wait, run, whom, INFINITY, error))
        while (goes_on(&wait))
            clock_sleep(LOOK_MILLISECONDS / 1e3);
    control_folder_close(&wait.folder);
    return wait.reach != REACH_ERROR;
}

bool client_await_end(const char *run, Error *error) {
    return await_exit(run, PRESENCE_SUPERVISOR, error) && await_exit(run, PRESENCE_JOB, error);
}
