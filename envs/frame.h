// Frames on a stream socket: a length in four bytes, high byte first, and then one msgpack map.
#pragma once

#include "base/buffer.h"

#include <msgpack.h>

enum { FRAME_MAX_BYTES = 256 << 20 };

typedef enum {
    FRAME_OK,
    FRAME_LATE,   // the deadline passed
    FRAME_BROKEN, // the peer is gone, or what it sent is no frame
} FrameStatus;

// All zeros is an empty one.
typedef struct {
    char *bytes; // the map's texts point into these
    msgpack_unpacked map;
} Frame;

// A deadline may be INFINITY. After any failure the stream is out of step, and of no more use.
FrameStatus frame_send(int socket, const Buffer *map, double deadline);
// Replaces what `frame` held.
FrameStatus frame_receive(int socket, Frame *frame, size_t max_bytes, double deadline);
void frame_free(Frame *frame);
