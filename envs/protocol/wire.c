#include "envs/protocol/wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int append(const char *bytes, size_t size, void *buffer) {
    buffer_append(buffer, bytes, size);
    return 0;
}

void wire_put(Wire *wire, const json_t *message) {
    size_t start = wire->out.size;
    uint32_t length = 0;
    buffer_append(&wire->out, &length, sizeof length);
    if (wire->speaks_json)
        REQUIRE(json_dump_callback(message, append, &wire->out, JSON_COMPACT) == 0);
    else
        pack_json(&wire->out, message);
    size_t size = wire->out.size - start - sizeof length;
    if (size > UINT32_MAX)
        fatal("a group of samples takes %zu bytes, and an environment worker can be sent 4 GiB", size);
    length = htonl((uint32_t)size);
    memcpy(wire->out.data + start, &length, sizeof length);
}

void wire_reply(Wire *wire, const json_t *request, const char *type, json_t *fields) {
    json_object_set_new(fields, "type", json_string(type));
    if (request)
        json_object_set(fields, "id", json_object_get(request, "id"));
    else
        json_object_set_new(fields, "version", json_integer(PROTOCOL_VERSION));
    wire_put(wire, fields);
    json_decref(fields);
}

bool wire_flush(Wire *wire) {
    while (!wire_is_flushed(wire)) {
        ssize_t sent = TEMP_FAILURE_RETRY(
            send(wire->socket, wire->out.data + wire->sent, wire->out.size - wire->sent, MSG_NOSIGNAL));
        if (sent < 0)
            return errno == EAGAIN;
        wire->sent += (size_t)sent;
    }
    buffer_truncate(&wire->out, 0);
    wire->sent = 0;
    return true;
}

bool wire_fill(Wire *wire) {
    if (wire->taken > 0) {
        memmove(wire->in.data, wire->in.data + wire->taken, wire->in.size - wire->taken);
        buffer_truncate(&wire->in, wire->in.size - wire->taken);
        wire->taken = 0;
    }
    char bytes[1 << 16];
    ssize_t size = TEMP_FAILURE_RETRY(read(wire->socket, bytes, sizeof bytes));
    if (size > 0)
        buffer_append(&wire->in, bytes, (size_t)size);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

json_t *wire_take(Wire *wire) {
    uint32_t length;
    size_t held = wire->in.size - wire->taken;
    if (held < sizeof length)
        return NULL;
    const char *start = wire->in.data + wire->taken;
    memcpy(&length, start, sizeof length);
    size_t size = ntohl(length);
    wire->is_broken |= size > WIRE_MAX_REPLY_BYTES && !wire->is_trusted;
    if (wire->is_broken || held - sizeof length < size)
        return NULL;
    wire->taken += sizeof length + size;
    Packed body = {start + sizeof length, start + sizeof length + size, wire->is_trusted};
    json_t *message =
        wire->speaks_json ? json_loadb(body.at, size, JSON_ALLOW_NUL, NULL) : unpack_json(&body);
    if (json_is_object(message) && (wire->speaks_json || body.at == body.end))
        return message;
    json_decref(message);
    wire->is_broken = true;
    return NULL;
}

json_t *wire_await(Wire *wire) {
    json_t *message;
    while (!(message = wire_take(wire)) && !wire->is_broken && wire_fill(wire))
        continue;
    return message;
}

void wire_free(Wire *wire) {
    buffer_free(&wire->in);
    buffer_free(&wire->out);
}
