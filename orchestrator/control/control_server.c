#include "orchestrator/control/control_server.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/presence.h"
#include "orchestrator/control/request.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_CLIENTS = 64,
    LOOK_MILLISECONDS = 250, // between looks for request files
    REQUEST_SECONDS = 30,    // for a client to say what it wants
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
} Client;

struct ControlServer {
    RequestHandler *handle;
    void *context;
    ControlFolder folder;
    Presence presence;
    int listener;
    Client clients[MAX_CLIENTS];
    int64_t last_number;
};

// Some file systems hold no sockets. Requests then come as files.
static int listen_in(const ControlFolder *folder) {
    struct sockaddr_un address = control_folder_socket(folder);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(address.sun_path);
    if (listener < 0 || (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
                         listen(listener, MAX_CLIENTS) == 0))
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

static void hang_up(Client *client) {
    if (client->socket >= 0)
        close(client->socket);
    buffer_free(&client->text);
    *client = (Client){0};
}

void control_server_close(ControlServer *server) {
    if (server->listener >= 0) {
        close(server->listener);
        control_folder_withdraw(&server->folder, CONTROL_SOCKET, "");
    }
    presence_drop(&server->presence, &server->folder);
    for (int i = 0; i < MAX_CLIENTS; i++)
        if (server->clients[i].number)
            hang_up(&server->clients[i]);
    control_folder_remove(&server->folder);
    free(server);
}

static Client *find_client(ControlServer *server, int64_t number) {
    for (int i = 0; i < MAX_CLIENTS; i++)
        if (server->clients[i].number == number)
            return &server->clients[i];
    return NULL;
}

static void reply(const ControlServer *server, Client *client, json_t *answer) {
    Error error;
    if (client->socket >= 0) {
        char *text = json_dumps(answer, JSON_COMPACT);
        send(client->socket, text, strlen(text), MSG_NOSIGNAL); // the client may have left
        free(text);
    } else if (!control_folder_post(&server->folder, client->ticket.text, CONTROL_ANSWER, answer, &error)) {
        log_warning("cannot answer a request: %s", error.message);
    }
    json_decref(answer);
    hang_up(client);
}

void control_server_answer(ControlServer *server, int64_t number, json_t *answer) {
    Client *client = number ? find_client(server, number) : NULL;
    if (client)
        reply(server, client, answer);
    else
        json_decref(answer);
}

static void take_request(ControlServer *server, Client *client) {
    Error error;
    client->has_asked = true;
    json_t *request = request_parse(buffer_text(&client->text), client->text.size, &error);
    if (request)
        server->handle(server->context, client->number, request);
    else
        reply(server, client, request_refusal(error.message));
}

// A request ends with its line, or with the stream.
static void read_more(ControlServer *server, Client *client) {
    char chunk[4096];
    ssize_t size = recv(client->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (size > 0)
        buffer_append(&client->text, chunk, (size_t)size);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        hang_up(client);
    else if (size == 0 || (size > 0 && memchr(chunk, '\n', (size_t)size)) ||
             client->text.size > REQUEST_MAX_BYTES)
        take_request(server, client);
}

// The folder's mode keeps others out already. This holds even if its owner has opened it up.
static bool is_owner(int socket) {
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void accept_client(ControlServer *server, Client *place) {
    int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    *place = (Client){++server->last_number, socket, .came_at = clock_now()};
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    if (!is_owner(socket) || setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        hang_up(place);
}

static void collect_files(ControlServer *server) {
    Client *place;
    Ticket ticket;
    while ((place = find_client(server, 0)) &&
           control_folder_find(&server->folder, CONTROL_REQUEST, 0, &ticket)) {
        *place = (Client){++server->last_number, -1, ticket};
        if (!control_folder_collect(&server->folder, ticket.text, CONTROL_REQUEST, REQUEST_MAX_BYTES,
                                    &place->text)) {
            hang_up(place);
            return;
        }
        take_request(server, place);
    }
}

static bool is_reading(const Client *client) {
    return client->number && !client->has_asked;
}

void control_server_serve(ControlServer *server, int alarm) {
    struct pollfd watched[MAX_CLIENTS + 2], *others = &watched[MAX_CLIENTS];
    for (int i = 0; i < MAX_CLIENTS; i++)
        watched[i] =
            (struct pollfd){is_reading(&server->clients[i]) ? server->clients[i].socket : -1, POLLIN};
    Client *place = find_client(server, 0);
    others[0] = (struct pollfd){place ? server->listener : -1, POLLIN};
    others[1] = (struct pollfd){alarm, POLLIN};
    poll(watched, LENGTH(watched), LOOK_MILLISECONDS);
    for (int i = 0; i < MAX_CLIENTS; i++) {
        Client *client = &server->clients[i];
        if (watched[i].revents)
            read_more(server, client);
        else if (is_reading(client) && clock_now() - client->came_at > REQUEST_SECONDS)
            hang_up(client);
    }
    if (place && others->revents)
        accept_client(server, place);
    presence_renew(&server->presence);
    if (server->presence.name && control_folder_is_private(&server->folder))
        collect_files(server);
}
