// One end of a stream of frames: each is a length in four bytes, high byte first, and then one message.
// docs/protocol.md says what the messages hold.
#pragma once

#include "envs/protocol/packing.h"

enum { PROTOCOL_VERSION = 1, WIRE_MAX_REPLY_BYTES = 64 << 20 };

// It waits if its socket does.
typedef struct {
    int socket;
    bool speaks_json; // and not msgpack, for which the user's interpreter would need a package
    bool is_trusted;  // the other end is the pool, so its frames have no limits
    bool is_broken;   // a frame was too large, or held no message: the stream is of no more use
    Buffer in, out;
    size_t taken, sent; // of those
} Wire;

// Queues a frame.
void wire_put(Wire *wire, const json_t *message);
// Queues a worker's answer, and takes its fields over. `request` is NULL for `setup`.
void wire_reply(Wire *wire, const json_t *request, const char *type, json_t *fields);
// Sends what the socket takes. False if the peer is gone.
bool wire_flush(Wire *wire);
static inline bool wire_is_flushed(const Wire *wire) {
    return wire->sent == wire->out.size;
}

// Reads from the socket once. False at the end of the stream.
bool wire_fill(Wire *wire);
// The next message that has been read, for the caller to release. NULL if none is whole, or the wire is
// broken.
json_t *wire_take(Wire *wire);
// The same, but it reads until there is one or the stream ends.
json_t *wire_await(Wire *wire);

// Leaves the socket open.
void wire_free(Wire *wire);
