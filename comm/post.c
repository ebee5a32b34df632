#include "comm/post.h"

#include "base/memory.h"
#include "comm/backoff.h"
#include "comm/mailbox.h"

#include <limits.h>
#include <stdatomic.h>

typedef struct {
    Link link;
    Post *post;
    PartyKind party;
    Mailbox inbox;
} End;

// A letter that MPI is carrying.
typedef struct {
    Envelope *envelope;
    MPI_Request request;
} Flight;

struct Post {
    MPI_Comm comm;
    int rank, size;
    double pace;
    End ends[PARTY_KINDS];
    Mailbox outbox; // the pump sleeps on it, so a send wakes it at once
    atomic_bool closing;
    pthread_t pump; // only with more than one rank

    // The rest is the pump's own.
    VECTOR(Flight) leaving, arriving;
    double last_traffic, round_began;
    bool *owes_farewell; // [size]
    bool at_barrier;
    MPI_Request barrier;
};

static void send_letter(Link *link, Address to, Buffer *body) {
    End *end = (End *)link;
    Post *post = end->post;
    REQUIRE(to.rank >= 0 && to.rank < post->size && to.kind < PARTY_KINDS);
    if (body->size >= INT_MAX)
        fatal("a control message of %zu bytes is over the limit of 2 GiB", body->size);
    Envelope *envelope = NEW(Envelope, 1);
    *envelope = (Envelope){.to = to, .letter = {.from = {end->party, post->rank}, .body = *body}};
    *body = (Buffer){0};
    mailbox_put(to.rank == post->rank ? &post->ends[to.kind].inbox : &post->outbox, envelope);
}

static bool receive_letter(Link *link, double deadline, Letter *letter) {
    Envelope *envelope = mailbox_take(&((End *)link)->inbox, deadline);
    if (!envelope)
        return false;
    *letter = envelope->letter;
    free(envelope);
    return true;
}

static double now(Link *link) {
    (void)link;
    return clock_now();
}

enum { FAREWELL_TAG = 2 * PARTY_KINDS * PARTY_KINDS };

// Any other tag names both parties, and says whether the letter is routine.
static int tag_of(const Envelope *envelope) {
    return (int)((envelope->letter.from.kind * PARTY_KINDS + envelope->to.kind) * 2 +
                 envelope->to.is_routine);
}

static Envelope envelope_of(int tag, int32_t from, int32_t to) {
    return (Envelope){.to = {(PartyKind)(tag / 2 % PARTY_KINDS), to, tag % 2},
                      .letter.from = {(PartyKind)(tag / 2 / PARTY_KINDS), from}};
}

static void note_traffic(Post *post, const Envelope *envelope) {
    if (!envelope->to.is_routine)
        post->last_traffic = clock_now();
}

static void start_send(Post *post, Envelope *envelope) {
    const Buffer *body = &envelope->letter.body;
    Flight flight = {envelope};
    MPI_Isend(body->data, (int)body->size, MPI_BYTE, envelope->to.rank, tag_of(envelope), post->comm,
              &flight.request);
    PUSH(&post->leaving, flight);
    post->owes_farewell[envelope->to.rank] = true;
    note_traffic(post, envelope);
}

// An empty message that is sent synchronously. Its end proves that the other pump has all letters before it.
static void send_farewells(Post *post) {
    for (int rank = 0; rank < post->size; rank++) {
        if (!post->owes_farewell[rank])
            continue;
        Flight flight = {NEW(Envelope, 1)};
        MPI_Issend(NULL, 0, MPI_BYTE, rank, FAREWELL_TAG, post->comm, &flight.request);
        PUSH(&post->leaving, flight);
        post->owes_farewell[rank] = false;
    }
}

static bool start_receive(Post *post) {
    int found, size;
    MPI_Message message;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, post->comm, &found, &message, &status);
    if (!found)
        return false;
    if (status.MPI_TAG == FAREWELL_TAG) {
        MPI_Mrecv(NULL, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        return true;
    }
    MPI_Get_count(&status, MPI_BYTE, &size);
    Buffer body = buffer_with_room((size_t)size);
    body.size = (size_t)size;
    body.data[size] = '\0';
    Flight flight = {NEW(Envelope, 1)};
    *flight.envelope = envelope_of(status.MPI_TAG, status.MPI_SOURCE, post->rank);
    flight.envelope->letter.body = body;
    MPI_Imrecv(body.data, size, MPI_BYTE, &message, &flight.request);
    PUSH(&post->arriving, flight);
    note_traffic(post, flight.envelope);
    return true;
}

static bool is_complete(MPI_Request *request) {
    int complete;
    MPI_Test(request, &complete, MPI_STATUS_IGNORE);
    return complete;
}

static void finish_sends(Post *post) {
    size_t kept = 0;
    for (size_t i = 0; i < post->leaving.count; i++) {
        Flight flight = post->leaving.items[i];
        if (is_complete(&flight.request))
            envelope_free(flight.envelope);
        else
            post->leaving.items[kept++] = flight;
    }
    post->leaving.count = kept;
}

static bool any_from(const Flight *flights, size_t count, int32_t rank) {
    for (size_t i = 0; i < count; i++)
        if (flights[i].envelope->letter.from.rank == rank)
            return true;
    return false;
}

// A long letter holds up later ones from its rank, but a stalled rank holds up no other.
static void finish_receives(Post *post) {
    size_t kept = 0;
    for (size_t i = 0; i < post->arriving.count; i++) {
        Flight flight = post->arriving.items[i];
        Envelope *envelope = flight.envelope;
        if (!any_from(post->arriving.items, kept, envelope->letter.from.rank) && is_complete(&flight.request))
            mailbox_put(&post->ends[envelope->to.kind].inbox, envelope);
        else
            post->arriving.items[kept++] = flight;
    }
    post->arriving.count = kept;
}

// A rank joins the barrier once its own letters are taken, and receives until all ranks have joined.
static bool all_ranks_are_done(Post *post) {
    send_farewells(post);
    if (post->leaving.count)
        return false;
    if (!post->at_barrier)
        MPI_Ibarrier(post->comm, &post->barrier);
    post->at_barrier = true;
    return is_complete(&post->barrier) && post->arriving.count == 0;
}

static void keep_pace(Post *post) {
    double early = post->round_began + post->pace - clock_now();
    if (early > 0)
        clock_sleep(early);
    post->round_began = clock_now();
}

static void *pump(void *argument) {
    Post *post = argument;
    bool closing;
    do {
        keep_pace(post);
        // Read before the outbox is emptied, so that it has no letter left when this is true.
        closing = post->closing;
        double wake = clock_now() + backoff_pause(post->last_traffic);
        Envelope *envelope = mailbox_take(&post->outbox, wake);
        for (; envelope; envelope = mailbox_take(&post->outbox, 0))
            start_send(post, envelope);
        // A probe that finds nothing fetches new messages only afterwards, so one more follows it.
        for (int misses = 0; misses < 2;)
            misses += !start_receive(post);
        finish_receives(post);
        finish_sends(post);
    } while (!closing || !all_ranks_are_done(post));
    return NULL;
}

Post *post_open(MPI_Comm comm, double pace) {
    Post *post = NEW(Post, 1);
    post->comm = comm;
    post->pace = pace;
    post->last_traffic = clock_now();
    MPI_Comm_rank(comm, &post->rank);
    MPI_Comm_size(comm, &post->size);
    post->owes_farewell = NEW(bool, post->size);
    mailbox_init(&post->outbox);
    for (PartyKind party = 0; party < PARTY_KINDS; party++) {
        post->ends[party] = (End){.link = {send_letter, receive_letter, now}, .post = post, .party = party};
        mailbox_init(&post->ends[party].inbox);
    }
    if (post->size > 1 && pthread_create(&post->pump, NULL, pump, post) != 0)
        fatal("cannot start the thread for control messages");
    return post;
}

void post_close(Post *post) {
    post->closing = true;
    if (post->size > 1)
        pthread_join(post->pump, NULL);
    for (PartyKind party = 0; party < PARTY_KINDS; party++)
        mailbox_free(&post->ends[party].inbox);
    mailbox_free(&post->outbox);
    free(post->leaving.items);
    free(post->arriving.items);
    free(post->owes_farewell);
    free(post);
}

Link *post_link(Post *post, PartyKind party) {
    REQUIRE(party < PARTY_KINDS);
    return &post->ends[party].link;
}
