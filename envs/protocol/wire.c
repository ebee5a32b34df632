#include "envs/protocol/wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void wire_put(Wire *wire, const Fields *head, const Fields *body) {
    size_t start = wire->out.size;
    uint32_t length = 0;
    buffer_append(&wire->out, &length, sizeof length);
    fields_append_joined(&wire->out, head, body ? body : &(Fields){0});
    size_t size = wire->out.size - start - sizeof length;
    if (size > UINT32_MAX)
        fatal("a group of samples takes %zu bytes, and an environment worker can be sent 4 GiB", size);
    length = htonl((uint32_t)size);
    memcpy(wire->out.data + start, &length, sizeof length);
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

FrameStatus wire_take(Wire *wire, size_t max_bytes, Packed *frame) {
    uint32_t length;
    size_t held = wire->in.size - wire->taken;
    if (held < sizeof length)
        return FRAME_PARTIAL;
    const char *start = wire->in.data + wire->taken;
    memcpy(&length, start, sizeof length);
    size_t size = ntohl(length);
    if (size > max_bytes)
        return FRAME_TOO_LARGE;
    if (held - sizeof length < size)
        return FRAME_PARTIAL;
    *frame = (Packed){start + sizeof length, start + sizeof length + size};
    wire->taken += sizeof length + size;
    return FRAME_WHOLE;
}

void wire_free(Wire *wire) {
    buffer_free(&wire->in);
    buffer_free(&wire->out);
}
