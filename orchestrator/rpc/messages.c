// On the wire a message is its struct, each episode's struct and arrays, and the payload. A pointer that has
// travelled says only whether its array follows.
#include "orchestrator/rpc/messages.h"

#include <string.h>

// Each has four bytes for each token of the completion, and the first for the prompt's too.
static const size_t episode_arrays[] = {
    offsetof(Episode, tokens),           offsetof(Episode, logprobs),
    offsetof(Episode, versions),         offsetof(Episode, reference_logprobs),
    offsetof(Episode, teacher_logprobs), offsetof(Episode, start_logprobs),
    offsetof(Episode, values),           offsetof(Episode, returns),
    offsetof(Episode, advantages)};

_Static_assert(sizeof(Episode) <= 144, "a new array of Episode must be listed above");

static void **array_of(Episode *episode, size_t array) {
    return (void **)((char *)episode + episode_arrays[array]);
}

static size_t array_bytes(Episode *episode, size_t array) {
    int32_t length = episode->completion_length + (array == 0 ? episode->prompt_length : 0);
    return *array_of(episode, array) ? 4 * (size_t)length : 0;
}

static size_t wire_bytes(const Message *message) {
    size_t bytes = sizeof *message + (size_t)message->count * sizeof(Episode) + message->payload.size;
    for (int32_t i = 0; i < message->count; i++)
        for (size_t array = 0; array < LENGTH(episode_arrays); array++)
            bytes += array_bytes(&message->episodes[i], array);
    return bytes;
}

void message_send(Link *link, Address to, const Message *message) {
    Buffer body = buffer_with_room(wire_bytes(message));
    buffer_append(&body, message, sizeof *message);
    for (int32_t i = 0; i < message->count; i++) {
        Episode *episode = &message->episodes[i];
        buffer_append(&body, episode, sizeof *episode);
        for (size_t array = 0; array < LENGTH(episode_arrays); array++)
            buffer_append(&body, *array_of(episode, array), array_bytes(episode, array));
    }
    buffer_append(&body, message->payload.data, message->payload.size);
    to.is_routine = message->kind == MESSAGE_HEARTBEAT;
    link->send(link, to, &body);
}

static const void *take(Bytes *rest, size_t size) {
    REQUIRE(size <= rest->size);
    const char *taken = rest->data;
    *rest = (Bytes){taken + size, rest->size - size};
    return taken;
}

bool message_receive(Link *link, double deadline, Message *message) {
    Letter letter;
    if (!link->receive(link, deadline, &letter))
        return false;
    Bytes rest = {letter.body.data, letter.body.size};
    memcpy(message, take(&rest, sizeof *message), sizeof *message);
    message->episodes = NEW(Episode, message->count);
    for (int32_t i = 0; i < message->count; i++) {
        Episode *episode = &message->episodes[i];
        memcpy(episode, take(&rest, sizeof *episode), sizeof *episode);
        for (size_t array = 0; array < LENGTH(episode_arrays); array++) {
            size_t bytes = array_bytes(episode, array);
            *array_of(episode, array) = bytes ? memory_clone(take(&rest, bytes), bytes, 1) : NULL;
        }
    }
    message->payload = rest;
    message->from = letter.from;
    message->body = letter.body;
    return true;
}

void message_await(Link *link, Message *message) {
    const double hour = 3600;
    while (!message_receive(link, link->now(link) + hour, message))
        continue;
}

void message_free(Message *message) {
    episodes_free(message->episodes, message->count);
    buffer_free(&message->body);
    message->episodes = NULL;
    message->count = 0;
    message->payload = (Bytes){0};
}

void message_fail(Message *reply, const Error *error) {
    reply->failed = true;
    reply->payload = (Bytes){error->message, strlen(error->message) + 1};
}

void message_send_json(Link *link, Address to, Message message, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT);
    REQUIRE(text);
    message.payload = (Bytes){text, strlen(text)};
    message_send(link, to, &message);
    free(text);
}

json_t *message_json(const Message *message) {
    return json_loadb(message->payload.data, message->payload.size, JSON_ALLOW_NUL, NULL);
}
