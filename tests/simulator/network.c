#include "tests/simulator/network.h"

#include <math.h>
#include <string.h>

static bool comes_before(const Event *a, const Event *b) {
    return a->time < b->time || (a->time == b->time && a->number < b->number);
}

static void schedule(Network *network, Event event) {
    event.number = network->scheduled++;
    PUSH(&network->events, event);
    Event *heap = network->events.items;
    size_t place = network->events.count - 1;
    for (; place > 0 && comes_before(&event, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = event;
}

static Event take_next(Network *network) {
    size_t count = --network->events.count, place = 0;
    Event *heap = network->events.items, next = heap[0], last = heap[count];
    for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && comes_before(&heap[child + 1], &heap[child]);
        if (comes_before(&last, &heap[child]))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return next;
}

void network_after(Network *network, double seconds, Action *action, void *context, Buffer *data) {
    schedule(network, (Event){network->now + seconds, action, context, data ? *data : (Buffer){0}});
    if (data)
        *data = (Buffer){0};
}

static bool run_next(Network *network, double deadline) {
    if (network->events.count == 0 || network->events.items[0].time > deadline) {
        network->now = fmax(network->now, deadline);
        return false;
    }
    Event event = take_next(network);
    network->now = event.time;
    event.action(event.context, &event.data);
    buffer_free(&event.data);
    return true;
}

void network_run_until(Network *network, double time) {
    while (run_next(network, time)) {
    }
}

// An address travels behind a body.
static Address take_address(Buffer *data) {
    Address address;
    memcpy(&address, data->data + data->size - sizeof address, sizeof address);
    buffer_truncate(data, data->size - sizeof address);
    return address;
}

static void arrive(void *context, Buffer *data) {
    Endpoint *to = context;
    Address from = take_address(data);
    PUSH(&to->letters, (Letter){from, *data});
    *data = (Buffer){0};
    if (to->wake)
        to->wake(to->context);
}

static int32_t end_number(const Network *network, Address address) {
    REQUIRE(address.rank >= 0 && address.rank < network->ranks);
    return (int32_t)address.kind * network->ranks + address.rank;
}

static void send_letter(Link *link, Address to, Buffer *body) {
    Endpoint *from = (Endpoint *)link;
    Network *network = from->network;
    double *due = &from->last_due[end_number(network, to)];
    *due = fmax(*due, network->now + dice_seconds(&network->dice, network->latency));
    buffer_append(body, &from->address, sizeof from->address);
    schedule(network, (Event){*due, arrive, &network->ends[end_number(network, to)], *body});
    *body = (Buffer){0};
}

static bool receive_letter(Link *link, double deadline, Letter *letter) {
    Endpoint *end = (Endpoint *)link;
    while (end->letters.count == 0)
        if (end->wake || !run_next(end->network, deadline))
            return false;
    *letter = end->letters.items[0];
    memmove(end->letters.items, end->letters.items + 1, --end->letters.count * sizeof *letter);
    return true;
}

static double now(Link *link) {
    return ((Endpoint *)link)->network->now;
}

bool network_take(Link *link, Message *message) {
    return message_receive(link, now(link), message);
}

typedef struct {
    Link link;
    Buffer body;
} Catcher;

static void catch_letter(Link *link, Address to, Buffer *body) {
    buffer_append(body, &to, sizeof to);
    ((Catcher *)link)->body = *body;
    *body = (Buffer){0};
}

static void send_held(void *context, Buffer *data) {
    send_letter(context, take_address(data), data);
}

void network_send_after(Link *link, double seconds, Address to, const Message *message) {
    Catcher catcher = {{catch_letter}};
    message_send(&catcher.link, to, message);
    network_after(((Endpoint *)link)->network, seconds, send_held, link, &catcher.body);
}

void network_open(Network *network, int32_t ranks, Dice dice, double latency) {
    *network =
        (Network){dice, .latency = latency, .ranks = ranks, NEW(Endpoint, (size_t)PARTY_KINDS * ranks)};
}

Link *network_join(Network *network, Address address, void (*wake)(void *context), void *context) {
    Endpoint *end = &network->ends[end_number(network, address)];
    *end = (Endpoint){{send_letter, receive_letter, now},
                      network,
                      address,
                      .last_due = NEW(double, (size_t)PARTY_KINDS * network->ranks),
                      wake,
                      context};
    return &end->link;
}

static void close_end(Endpoint *end) {
    for (size_t i = 0; i < end->letters.count; i++)
        buffer_free(&end->letters.items[i].body);
    free(end->letters.items);
    free(end->last_due);
}

void network_close(Network *network) {
    for (size_t i = 0; i < network->events.count; i++)
        buffer_free(&network->events.items[i].data);
    free(network->events.items);
    for (int32_t i = 0; i < PARTY_KINDS * network->ranks; i++)
        close_end(&network->ends[i]);
    free(network->ends);
}
