#include "envs/frame.h"

#include "base/clock.h"
#include "base/memory.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/socket.h>

enum { LONGEST_POLL_SECONDS = 3600 };

// Moves all `size` bytes, in the direction POLLIN or POLLOUT.
static FrameStatus transfer(int socket, short direction, char *bytes, size_t size, double deadline) {
    while (size > 0) {
        ssize_t moved = direction == POLLIN ? recv(socket, bytes, size, MSG_DONTWAIT)
                                            : send(socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0) {
            bytes += moved;
            size -= (size_t)moved;
            continue;
        }
        if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return FRAME_BROKEN;
        double left = deadline - clock_now();
        if (left <= 0)
            return FRAME_LATE;
        poll(&(struct pollfd){.fd = socket, .events = direction}, 1,
             (int)ceil(1000 * fmin(left, LONGEST_POLL_SECONDS)));
    }
    return FRAME_OK;
}

FrameStatus frame_send(int socket, const Buffer *map, double deadline) {
    if (map->size > FRAME_MAX_BYTES)
        return FRAME_BROKEN;
    uint32_t length = htonl((uint32_t)map->size);
    FrameStatus status = transfer(socket, POLLOUT, (char *)&length, sizeof length, deadline);
    return status == FRAME_OK ? transfer(socket, POLLOUT, map->data, map->size, deadline) : status;
}

FrameStatus frame_receive(int socket, Frame *frame, size_t max_bytes, double deadline) {
    frame_free(frame);
    uint32_t length = 0;
    FrameStatus status = transfer(socket, POLLIN, (char *)&length, sizeof length, deadline);
    if (status != FRAME_OK)
        return status;
    size_t size = ntohl(length), used = 0;
    if (size > max_bytes)
        return FRAME_BROKEN;
    frame->bytes = NEW(char, size);
    status = transfer(socket, POLLIN, frame->bytes, size, deadline);
    if (status != FRAME_OK)
        return status;
    // The library refuses nesting deeper than 32.
    bool whole =
        msgpack_unpack_next(&frame->map, frame->bytes, size, &used) == MSGPACK_UNPACK_SUCCESS && used == size;
    return whole && frame->map.data.type == MSGPACK_OBJECT_MAP ? FRAME_OK : FRAME_BROKEN;
}

void frame_free(Frame *frame) {
    msgpack_unpacked_destroy(&frame->map);
    free(frame->bytes);
    frame->bytes = NULL;
}
