#include "orchestrator/control/control_server.h"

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

struct ControlServer {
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

ControlServer *control_server_open(const char *run, RequestHandler *handle, void *context) {
    ControlServer *server = NEW(ControlServer, 1);
    *server = (ControlServer){handle, context, .listener = -1};
    Error error;
    bool ok = control_folder_create(&server->folder, run, &error);
    if (ok) {
        // A `stop` that was meant for an earlier launch must not end this one.
        sweep(&server->folder, CONTROL_REQUEST, 0);
        sweep(&server->folder, CONTROL_ANSWER, UNCLAIMED_SECONDS);
        server->listener = listen_in(&server->folder);
        ok = presence_take(&server->presence, &server->folder, PRESENCE_JOB, &error);
    }
    if (!ok)
        log_warning("%s; `baton status`, `rescale`, `checkpoint` and `stop` will not reach this job",
                    error.message);
    return server;
}

static void dismiss(Caller *caller) {
    if (caller->socket >= 0)
        close(caller->socket);
    buffer_free(&caller->text);
    *caller = (Caller){0};
}

void control_server_close(ControlServer *server) {
    if (server->listener >= 0) {
        close(server->listener);
        control_folder_withdraw(&server->folder, CONTROL_SOCKET, "");
    }
    presence_drop(&server->presence, &server->folder);
    for (int i = 0; i < MAX_CALLERS; i++)
        if (server->callers[i].number)
            dismiss(&server->callers[i]);
    control_folder_remove(&server->folder);
    free(server);
}

static Caller *find_caller(ControlServer *server, int64_t number) {
    for (int i = 0; i < MAX_CALLERS; i++)
        if (server->callers[i].number == number)
            return &server->callers[i];
    return NULL;
}

void control_server_answer(ControlServer *server, int64_t number, const json_t *answer) {
    Caller *caller = number ? find_caller(server, number) : NULL;
    if (!caller)
        return;
    Error error;
    if (caller->socket >= 0) {
        char *text = json_dumps(answer, JSON_COMPACT);
        send(caller->socket, text, strlen(text), MSG_NOSIGNAL); // the caller may have left
        free(text);
    } else if (!control_folder_post(&server->folder, caller->ticket.text, CONTROL_ANSWER, answer, &error)) {
        log_warning("cannot answer a request: %s", error.message);
    }
    dismiss(caller);
}

static void hear(ControlServer *server, Caller *caller) {
    Error error;
    caller->has_asked = true;
    json_t *request = request_parse(buffer_text(&caller->text), caller->text.size, &error);
    if (request) {
        server->handle(server->context, caller->number, request);
        return;
    }
    json_t *refusal = request_refusal(error.message);
    control_server_answer(server, caller->number, refusal);
    json_decref(refusal);
}

// A request ends with its line, or with the stream.
static void read_more(ControlServer *server, Caller *caller) {
    char chunk[4096];
    ssize_t size = recv(caller->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (size > 0)
        buffer_append(&caller->text, chunk, (size_t)size);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        dismiss(caller);
    else if (size == 0 || (size > 0 && memchr(chunk, '\n', (size_t)size)) ||
             caller->text.size > REQUEST_MAX_BYTES)
        hear(server, caller);
}

// The folder's mode keeps others out already. This holds even if its owner has opened it up.
static bool is_owner(int socket) {
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void admit(ControlServer *server, Caller *place) {
    int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    *place = (Caller){++server->last_number, socket, .came_at = clock_now()};
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    if (!is_owner(socket) || setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        dismiss(place);
}

static void collect_files(ControlServer *server) {
    Caller *place;
    Ticket ticket;
    while ((place = find_caller(server, 0)) &&
           control_folder_find(&server->folder, CONTROL_REQUEST, 0, &ticket)) {
        *place = (Caller){++server->last_number, -1, ticket};
        if (!control_folder_collect(&server->folder, ticket.text, CONTROL_REQUEST, REQUEST_MAX_BYTES,
                                    &place->text)) {
            dismiss(place);
            return;
        }
        hear(server, place);
    }
}

static bool is_speaking(const Caller *caller) {
    return caller->number && !caller->has_asked;
}

void control_server_serve(ControlServer *server, int alarm) {
    struct pollfd watched[MAX_CALLERS + 2], *door = &watched[MAX_CALLERS];
    for (int i = 0; i < MAX_CALLERS; i++)
        watched[i] =
            (struct pollfd){is_speaking(&server->callers[i]) ? server->callers[i].socket : -1, POLLIN};
    Caller *place = find_caller(server, 0);
    door[0] = (struct pollfd){place ? server->listener : -1, POLLIN};
    door[1] = (struct pollfd){alarm, POLLIN};
    poll(watched, LENGTH(watched), LOOK_MILLISECONDS);
    for (int i = 0; i < MAX_CALLERS; i++) {
        Caller *caller = &server->callers[i];
        if (watched[i].revents)
            read_more(server, caller);
        else if (is_speaking(caller) && clock_now() - caller->came_at > REQUEST_SECONDS)
            dismiss(caller);
    }
    if (place && door->revents)
        admit(server, place);
    presence_renew(&server->presence);
    if (server->presence.name && control_folder_is_private(&server->folder))
        collect_files(server);
}
