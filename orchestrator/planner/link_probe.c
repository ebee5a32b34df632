#include "orchestrator/planner/link_probe.h"

#include "base/clock.h"
#include "base/integers.h"

#include <math.h>

enum {
    TIME_LIMIT = 60,
    TRIES = 5,
    SMALL_BYTES = 256,
    SMALL_REPEATS = 8,
    LEAST_BYTES = 1 << 20,
    MOST_BYTES = 256 << 20
};

typedef struct {
    World *world;
    Device *device;
    Group *group;
    char *memory; // MOST_BYTES to send, and as many to receive
    size_t bytes; // to all peers together
    int32_t repeats;
} Probe;

static void exchange(void *context) {
    const Probe *probe = context;
    Group *group = probe->group;
    size_t each = probe->bytes / (size_t)(group->size - 1) / 16 * 16;
    each = LARGER(each, (size_t)16);
    Transfer *transfers = NEW(Transfer, 2 * group->size), *next = transfers;
    for (int32_t step = 1; step < group->size; step++) {
        int32_t peer = (group->member + step) % group->size;
        *next++ = (Transfer){peer, true, probe->memory + (step - 1) * each, each};
        *next++ = (Transfer){peer, false, probe->memory + MOST_BYTES + (step - 1) * each, each};
    }
    for (int32_t i = 0; i < probe->repeats; i++) {
        group->ops->start(group, transfers, (int32_t)(next - transfers));
        group->ops->finish(group);
    }
    free(transfers);
}

static double largest(World *world, double mine) {
    double *all = NEW(double, world->size);
    world_share(world, all, &mine, sizeof mine);
    for (int32_t rank = 0; rank < world->size; rank++)
        mine = fmax(mine, all[rank]);
    free(all);
    return mine;
}

// The slowest rank's best try, or 0 if no group has two members. The tries follow each other with no pause,
// which keeps the members in step. On a GPU they are replayed as a graph, as decoding is.
static double time_exchange(Probe *probe, size_t bytes, int32_t repeats) {
    Device *device = probe->device;
    probe->bytes = bytes;
    probe->repeats = repeats;
    device->ops->fill(device, probe->memory, 1, bytes); // or a CPU would send one page again and again
    double best = probe->group->size > 1 ? INFINITY : 0;
    for (int32_t try = 0; probe->group->size > 1 && try < TRIES; try++) {
        double began = clock_now();
        group_replay(probe->group, device, (uintptr_t)probe->group + bytes, exchange, probe);
        device->ops->wait(device);
        best = fmin(best, (clock_now() - began) / repeats);
    }
    return largest(probe->world, best);
}

// Exchanges grow until their bytes take most of their time.
static Wire time_wire(Probe *probe) {
    const double enough_seconds = 0.02;
    double latency = time_exchange(probe, SMALL_BYTES, SMALL_REPEATS), seconds = 0;
    if (latency == 0)
        return (Wire){0};
    for (size_t bytes = LEAST_BYTES; bytes <= MOST_BYTES && seconds < fmax(enough_seconds, 4 * latency);
         bytes *= 4)
        seconds = time_exchange(probe, bytes, 1);
    return (Wire){(double)probe->bytes / fmax(seconds - latency, seconds / 2), latency};
}

// Among the ranks that have the same key as this one.
static Group *open_group(const Probe *probe, const int32_t *keys) {
    World *world = probe->world;
    VECTOR(int32_t) ranks = {0};
    for (int32_t rank = 0; rank < world->size; rank++)
        if (keys[rank] == keys[world->rank])
            PUSH(&ranks, rank);
    Group *group = world_group(world, probe->device, ranks.items, (int32_t)ranks.count, TIME_LIMIT);
    group_connect(group, TRAFFIC_EVERY_STEP);
    free(ranks.items);
    return group;
}

bool link_probe(Wires *wires, World *world, Device *device, const int32_t *hosts, Error *error) {
    Probe probe = {world, device, .memory = device->ops->allocate(device, 2 * (size_t)MOST_BYTES)};
    bool ok =
        world_agree(world, probe.memory || error_set(error, "%s has no 512 MiB free", device->name), error);
    int32_t *places = NEW(int32_t, world->size), *counts = NEW(int32_t, world->size);
    for (int32_t rank = 0; rank < world->size; rank++)
        places[rank] = counts[hosts[rank]]++;
    if (ok) {
        Group *within = open_group(&probe, hosts), *between = open_group(&probe, places);
        probe.group = within;
        wires->link = time_wire(&probe);
        probe.group = between;
        wires->network = time_wire(&probe);
        within->ops->close(within);
        between->ops->close(between);
    }
    if (probe.memory)
        device->ops->release(device, probe.memory);
    free(counts);
    free(places);
    return ok;
}
