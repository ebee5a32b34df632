#include "envs/serve.h"

#include "base/memory.h"
#include "envs/frame.h"
#include "envs/protocol.h"

#include <math.h>

typedef struct {
    int socket;
    Frame request;
    Buffer reply;
    VECTOR(Reward *) rewards;
    double *values; // [rewards.count]
    int32_t *ids;
} Server;

// An idle worker has no deadline: it ends with its rank.
static bool receive(Server *server) {
    return frame_receive(server->socket, &server->request, FRAME_MAX_BYTES, INFINITY) == FRAME_OK;
}

static bool reply(const Server *server) {
    return frame_send(server->socket, &server->reply, INFINITY) == FRAME_OK;
}

static bool set_up(Server *server) {
    EnvSetup setup;
    bool ok = protocol_read_setup(&server->request.map.data, &setup);
    for (int32_t i = 0; ok && i < setup.count; i++) {
        Error error;
        Reward *reward = reward_create(&setup.rewards[i], &setup.task, &error);
        if (!reward)
            fatal("environment worker: %s", error.message);
        PUSH(&server->rewards, reward);
    }
    env_setup_free(&setup);
    server->values = NEW(double, server->rewards.count);
    protocol_write_ready(&server->reply);
    return ok && reply(server);
}

static bool score(Server *server) {
    Attempt attempt;
    if (!protocol_read_score(&server->request.map.data, &attempt, &server->ids))
        return false;
    for (size_t i = 0; i < server->rewards.count; i++)
        server->values[i] = reward_score(server->rewards.items[i], &attempt);
    protocol_write_scores(&server->reply, server->values, (int32_t)server->rewards.count);
    return reply(server);
}

int env_serve(int socket) {
    Server server = {.socket = socket};
    bool ok = receive(&server) && set_up(&server);
    while (ok && receive(&server))
        ok = score(&server);
    for (size_t i = 0; i < server.rewards.count; i++)
        reward_free(server.rewards.items[i]);
    free(server.rewards.items);
    free(server.values);
    free(server.ids);
    frame_free(&server.request);
    buffer_free(&server.reply);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
