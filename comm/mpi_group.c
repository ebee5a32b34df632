#include "comm/mpi_group.h"

#include "base/memory.h"
#include "comm/backoff.h"

#include <string.h>

// MPI counts bytes in an int. Small pieces also show that a long transfer is moving, which keeps
// the polling quick.
enum { PIECE_BYTES = 1 << 20 };

// A `share` may come between `start` and `finish`, so each has its own tag.
typedef enum { LANE_EXCHANGE, LANE_SHARE, LANES } Lane;

// Transfers that run side by side.
typedef struct {
    VECTOR(Transfer) pieces;
    MPI_Request *requests; // [pieces], or NULL until they are posted
    int *completed;        // [pieces] for MPI_Testsome
    size_t left;
} Exchange;

typedef struct {
    Group group;
    MPI_Comm comm;
    MpiPeer *peers;
    double time_limit;
    VECTOR(Exchange) queue; // started since the last `finish`
    size_t current;         // those before it are over, and those after it are not yet posted
} MpiGroup;

static void exchange_add(Exchange *exchange, Transfer whole) {
    for (size_t at = 0; at < whole.bytes; at += PIECE_BYTES) {
        size_t bytes = SMALLER(whole.bytes - at, (size_t)PIECE_BYTES);
        PUSH(&exchange->pieces, (Transfer){whole.peer, whole.is_send, (char *)whole.data + at, bytes});
    }
}

static void exchange_post(const MpiGroup *group, Exchange *exchange, Lane lane) {
    exchange->left = exchange->pieces.count;
    exchange->requests = NEW(MPI_Request, exchange->left);
    exchange->completed = NEW(int, exchange->left);
    for (size_t i = 0; i < exchange->pieces.count; i++) {
        Transfer piece = exchange->pieces.items[i];
        MpiPeer peer = group->peers[piece.peer];
        int tag = peer.channel * LANES + (int)lane, bytes = (int)piece.bytes;
        if (piece.is_send)
            MPI_Isend(piece.data, bytes, MPI_BYTE, peer.rank, tag, group->comm, &exchange->requests[i]);
        else
            MPI_Irecv(piece.data, bytes, MPI_BYTE, peer.rank, tag, group->comm, &exchange->requests[i]);
    }
}

// Whether any piece has ended since the last call.
static bool exchange_poll(Exchange *exchange) {
    if (exchange->left == 0)
        return false;
    int ended;
    MPI_Testsome((int)exchange->pieces.count, exchange->requests, &ended, exchange->completed,
                 MPI_STATUSES_IGNORE);
    exchange->left -= (size_t)ended;
    return ended > 0;
}

static void exchange_free(Exchange *exchange) {
    free(exchange->pieces.items);
    free(exchange->requests);
    free(exchange->completed);
}

static void give_up(const MpiGroup *group, const Exchange *exchange) {
    size_t stuck = 0;
    while (exchange->requests[stuck] == MPI_REQUEST_NULL)
        stuck++;
    Transfer piece = exchange->pieces.items[stuck];
    fatal_transient("waited %g s to %s rank %d", group->time_limit,
                    piece.is_send ? "send to" : "receive from", group->peers[piece.peer].rank);
}

// Polls for a moment before it sleeps, since even the shortest sleep costs more than most messages.
static void exchange_wait(const MpiGroup *group, Exchange *exchange) {
    const double eager_time = 100e-6;
    double last_progress = clock_now();
    while (exchange->left) {
        double idle = clock_now() - last_progress;
        if (exchange_poll(exchange))
            last_progress = clock_now();
        else if (idle > group->time_limit)
            give_up(group, exchange);
        else if (idle > eager_time)
            clock_sleep(backoff_pause(last_progress));
    }
}

// Posts each exchange once the one before it is over.
static void advance(MpiGroup *group, bool wait) {
    for (; group->current < group->queue.count; group->current++) {
        Exchange *exchange = &group->queue.items[group->current];
        if (!exchange->requests)
            exchange_post(group, exchange, LANE_EXCHANGE);
        if (wait)
            exchange_wait(group, exchange);
        else
            exchange_poll(exchange);
        if (exchange->left)
            return;
        exchange_free(exchange);
    }
    group->current = group->queue.count = 0;
}

// A CPU has done its work by the time that an operation returns, so there is no device to wait for.
static void start(Group *base, const Transfer *transfers, int32_t count) {
    MpiGroup *group = (MpiGroup *)base;
    Exchange exchange = {0};
    for (int32_t i = 0; i < count; i++) {
        int32_t peer = transfers[i].peer;
        REQUIRE(transfers[i].bytes == 0 || (peer >= 0 && peer < base->size && peer != base->member));
        exchange_add(&exchange, transfers[i]);
    }
    PUSH(&group->queue, exchange);
    advance(group, false);
}

static void finish(Group *base) {
    advance((MpiGroup *)base, true);
}

// Pair by pair, since a collective could not say who is missing.
static void share(Group *base, void *all, const void *mine, size_t bytes) {
    MpiGroup *group = (MpiGroup *)base;
    if (bytes == 0)
        return;
    void *own = memmove((char *)all + base->member * bytes, mine, bytes);
    Exchange exchange = {0};
    for (int32_t peer = 0; peer < base->size; peer++) {
        if (peer == base->member)
            continue;
        exchange_add(&exchange, (Transfer){peer, false, (char *)all + peer * bytes, bytes});
        exchange_add(&exchange, (Transfer){peer, true, own, bytes});
    }
    exchange_post(group, &exchange, LANE_SHARE);
    exchange_wait(group, &exchange);
    exchange_free(&exchange);
}

static void close_group(Group *base) {
    MpiGroup *group = (MpiGroup *)base;
    REQUIRE(group->queue.count == 0);
    free(group->queue.items);
    free(group->peers);
    free(group);
}

Group *mpi_group_open(MPI_Comm comm, const MpiPeer *peers, int32_t member, int32_t size, double time_limit) {
    static const GroupOps ops = {start, finish, share, close_group};
    MpiGroup *group = NEW(MpiGroup, 1);
    *group = (MpiGroup){{&ops, member, size}, comm, CLONE(MpiPeer, peers, size), time_limit};
    return &group->group;
}
