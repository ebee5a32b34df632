#include "orchestrator/control/desk.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/request.h"
#include "orchestrator/store/presence.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_CALLERS = 64,
    LOOK_MILLISECONDS = 250, // between looks for request files
    REQUEST_SECONDS = 30,    // for a caller to say what it wants
    ANSWER_SECONDS = 5,      // for it to take the answer
    UNCLAIMED_SECONDS = 600, // after which nobody will come for an answer's file
};

typedef struct {
    int64_t number; // 0 is a free place
    int socket;     // or -1, for one that came as a file
    Ticket ticket;  // of the file
    Buffer text;
    bool has_asked;
    double came_at;
} Caller;

struct Desk {
    RequestHandler *handle;
    void *context;
    ControlFolder folder;
    Presence presence;
    int listener;
    Caller callers[MAX_CALLERS];
    int64_t last_number;
};

// Some file systems hold no sockets. Requests then come as files.
static int listen_in(const ControlFolder *folder) {
    struct sockaddr_un address = control_folder_socket(folder);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(address.sun_path);
    if (listener < 0 || (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                         listen(listener, MAX_CALLERS) == 0))
        return listener;
    close(listener);
    return -1;
}

static void sweep(const ControlFolder *folder, const char *suffix, double age) {
    Ticket ticket;
    while (control_folder_find(folder, suffix, age, &ticket) &&
           control_folder_withdraw(folder, ticket.text, suffix))
        continue;
}

Desk *desk_open(const char *run, RequestHandler *handle, void *context) {
    Desk *desk = NEW(Desk, 1);
    *desk = (Desk){handle, context, .listener = -1};
    Error error;
    bool ok = control_folder_create(&desk->folder, run, &error);
    if (ok) {
        // A `stop` that was meant for an earlier launch must not end this one.
        sweep(&desk->folder, CONTROL_REQUEST, 0);
        sweep(&desk->folder, CONTROL_ANSWER, UNCLAIMED_SECONDS);
        desk->listener = listen_in(&desk->folder);
        ok = presence_take(&desk->presence, &desk->folder, PRESENCE_JOB, &error);
    }
    if (!ok)
        log_warning("%s; `baton status`, `rescale`, `checkpoint` and `stop` will not reach this job",
                    error.message);
    return desk;
}

static void dismiss(Caller *caller) {
    if (caller->socket >= 0)
        close(caller->socket);
    buffer_free(&caller->text);
    *caller = (Caller){0};
}

void desk_close(Desk *desk) {
    if (desk->listener >= 0) {
        close(desk->listener);
        control_folder_withdraw(&desk->folder, CONTROL_SOCKET, "");
    }
    presence_drop(&desk->presence, &desk->folder);
    for (int i = 0; i < MAX_CALLERS; i++)
        if (desk->callers[i].number)
            dismiss(&desk->callers[i]);
    control_folder_remove(&desk->folder);
    free(desk);
}

static Caller *find_caller(Desk *desk, int64_t number) {
    for (int i = 0; i < MAX_CALLERS; i++)
        if (desk->callers[i].number == number)
            return &desk->callers[i];
    return NULL;
}

void desk_answer(Desk *desk, int64_t number, const json_t *answer) {
    Caller *caller = number ? find_caller(desk, number) : NULL;
    if (!caller)
        return;
    Error error;
    if (caller->socket >= 0) {
        char *text = json_dumps(answer, JSON_COMPACT);
        send(caller->socket, text, strlen(text), MSG_NOSIGNAL); // the caller may have left
        free(text);
    } else if (!control_folder_post(&desk->folder, caller->ticket.text, CONTROL_ANSWER, answer, &error)) {
        log_warning("cannot answer a request: %s", error.message);
    }
    dismiss(caller);
}

static void hear(Desk *desk, Caller *caller) {
    Error error;
    caller->has_asked = true;
    json_t *request = request_parse(buffer_text(&caller->text), caller->text.size, &error);
    if (request) {
        desk->handle(desk->context, caller->number, request);
        return;
    }
    json_t *refusal = request_refusal(error.message);
    desk_answer(desk, caller->number, refusal);
    json_decref(refusal);
}

// A request ends with its line, or with the stream.
static void read_more(Desk *desk, Caller *caller) {
    char chunk[4096];
    ssize_t size = recv(caller->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (size > 0)
        buffer_append(&caller->text, chunk, (size_t)size);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        dismiss(caller);
    else if (size == 0 || (size > 0 && memchr(chunk, '\n', (size_t)size)) ||
             caller->text.size > REQUEST_MAX_BYTES)
        hear(desk, caller);
}

// The folder's mode keeps others out already. This holds even if its owner has opened it up.
static bool is_owner(int socket) {
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void admit(Desk *desk, Caller *place) {
    int socket = accept4(desk->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    *place = (Caller){++desk->last_number, socket, .came_at = clock_now()};
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    if (!is_owner(socket) || setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        dismiss(place);
}

static void collect_files(Desk *desk) {
    Caller *place;
    Ticket ticket;
    while ((place = find_caller(desk, 0)) &&
           control_folder_find(&desk->folder, CONTROL_REQUEST, 0, &ticket)) {
        *place = (Caller){++desk->last_number, -1, ticket};
        if (!control_folder_collect(&desk->folder, ticket.text, CONTROL_REQUEST, REQUEST_MAX_BYTES,
                                    &place->text)) {
            dismiss(place);
            return;
        }
        hear(desk, place);
    }
}

static bool is_speaking(const Caller *caller) {
    return caller->number && !caller->has_asked;
}

void desk_serve(Desk *desk, int alarm) {
    struct pollfd watched[MAX_CALLERS + 2], *door = &watched[MAX_CALLERS];
    for (int i = 0; i < MAX_CALLERS; i++)
        watched[i] = (struct pollfd){is_speaking(&desk->callers[i]) ? desk->callers[i].socket : -1, POLLIN};
    Caller *place = find_caller(desk, 0);
    door[0] = (struct pollfd){place ? desk->listener : -1, POLLIN};
    door[1] = (struct pollfd){alarm, POLLIN};
    poll(watched, LENGTH(watched), LOOK_MILLISECONDS);
    for (int i = 0; i < MAX_CALLERS; i++) {
        Caller *caller = &desk->callers[i];
        if (watched[i].revents)
            read_more(desk, caller);
        else if (is_speaking(caller) && clock_now() - caller->came_at > REQUEST_SECONDS)
            dismiss(caller);
    }
    if (place && door->revents)
        admit(desk, place);
    presence_renew(&desk->presence);
    if (desk->presence.name && control_folder_is_private(&desk->folder))
        collect_files(desk);
}
