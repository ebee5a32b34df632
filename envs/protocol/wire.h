// One end of a stream of frames: each is a length in four bytes, high byte first, and then one msgpack map.
// docs/protocol.md says what the maps hold.
#pragma once

#include "envs/protocol/fields.h"
#include "envs/protocol/unpack.h"

enum { PROTOCOL_VERSION = 1, WIRE_MAX_REPLY_BYTES = 64 << 20 };

// It waits if its socket does. Begin with the socket, and the rest zero.
typedef struct {
    int socket;
    Buffer in, out;
    size_t taken, sent; // of those
} Wire;

typedef enum {
    FRAME_WHOLE,
    FRAME_PARTIAL,
    FRAME_TOO_LARGE, // the stream is of no more use
} FrameStatus;

// Queues a frame with the entries of both. `body` may be NULL.
void wire_put(Wire *wire, const Fields *head, const Fields *body);
// Sends what the socket takes. False if the peer is gone.
bool wire_flush(Wire *wire);
static inline bool wire_is_flushed(const Wire *wire) {
    return wire->sent == wire->out.size;
}

// Reads from the socket once. False at the end of the stream.
bool wire_fill(Wire *wire);
// Takes the next frame that has been read. It lasts until the next wire_fill.
FrameStatus wire_take(Wire *wire, size_t max_bytes, Packed *frame);

// Leaves the socket open.
void wire_free(Wire *wire);
