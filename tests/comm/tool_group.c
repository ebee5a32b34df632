// Checks groups under mpirun, on the device that BATON_TEST_DEVICE names.
// Usage: tool_group contract | subgroups | long | replay | stall | stall-in-replay | desert
#include "base/clock.h"
#include "base/memory.h"
#include "comm/counted.h"
#include "comm/world.h"
#include "tests/comm/contract.h"

#include <stdio.h>
#include <string.h>

enum { PATIENT_SECONDS = 120 };

static Device *open_device(int local_rank) {
    const char *name = getenv("BATON_TEST_DEVICE");
    DeviceRequest request = {.kind = DEVICE_CPU, .threads = 1, .exact = true};
    if (name && strcmp(name, "cuda") == 0) {
        int gpus = device_gpu_count();
        request.kind = DEVICE_CUDA;
        request.index = gpus ? local_rank % gpus : 0;
    }
    Error error;
    Device *device = device_open(request, &error);
    if (!device)
        fatal("%s", error.message);
    return device;
}

static Group *open_everyone(World *world, Device *device, double time_limit) {
    int32_t *ranks = NEW(int32_t, world->size);
    for (int32_t rank = 0; rank < world->size; rank++)
        ranks[rank] = rank;
    Group *group = world_group(world, device, ranks, world->size, time_limit);
    group_connect(group, TRAFFIC_EVERY_STEP);
    REQUIRE(group->member == world->rank && group->size == world->size);
    free(ranks);
    return group;
}

// Ranks 2 and 0, in that order, form a second group while a transfer of the first is under way.
static void check_subgroup(World *world, Device *device, Group *everyone) {
    if (world->rank == 1)
        return;
    Group *pair = world_group(world, device, (int32_t[]){2, 0}, 2, PATIENT_SECONDS);
    group_connect(pair, TRAFFIC_ONCE);
    REQUIRE(pair->member == (world->rank == 0));
    // Two NCCL groups may not wait at once, and are kept apart by NCCL itself.
    bool overlap = device->kind == DEVICE_CPU;
    int value = world->rank;
    Transfer other = {2 - world->rank, world->rank == 2, &value, overlap ? sizeof value : 0};
    if (other.is_send)
        everyone->ops->start(everyone, &other, 1);
    contract_check(pair, device);
    if (!other.is_send)
        everyone->ops->start(everyone, &other, 1);
    everyone->ops->finish(everyone);
    REQUIRE(!overlap || value == 2);
    pair->ops->close(pair);
}

// Each member passes a number to the next, which adds it to its own.
typedef struct {
    Group *group;
    Device *device;
    float *own, *received;
} Ring;

static void pass_on(void *context) {
    const Ring *ring = context;
    Group *group = ring->group;
    int32_t next = (group->member + 1) % group->size, last = (group->member + group->size - 1) % group->size;
    Transfer transfers[] = {{next, true, ring->own, sizeof(float)},
                            {last, false, ring->received, sizeof(float)}};
    group->ops->start(group, transfers, 2);
    group->ops->finish(group);
    ring->device->ops->add_parts(ring->device, ring->own, ring->received, ring->own, 1, 1, 1);
}

static Ring ring_of_ones(Group *group, Device *device) {
    float *numbers = device->ops->allocate(device, 2 * sizeof(float));
    device->ops->upload(device, numbers, (float[]){1, 0}, 2 * sizeof(float));
    return (Ring){group, device, numbers, numbers + 1};
}

// Two graphs take turns with plain exchanges, and one member has to record its own again. They are still
// there when the group closes, so the caller releases the memory that this returns.
static void *check_replays(Device *device, Group *group) {
    enum { ROUNDS = 24 };
    Group *view = counted_open(group, PURPOSE_TP);
    Ring ring = ring_of_ones(view, device);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS / 2 && group->member == 0)
            device->ops->release(device, device->ops->allocate(device, 1));
        if (round % 3 == 2)
            pass_on(&ring);
        else
            group_replay(view, device, round % 3, pass_on, &ring);
    }
    float doubled;
    device->ops->download(device, &doubled, ring.own, sizeof doubled);
    int64_t sent_bytes[PURPOSE_COUNT] = {0};
    counted_collect(view, sent_bytes);
    REQUIRE(doubled == 1 << ROUNDS && sent_bytes[PURPOSE_TP] == ROUNDS * sizeof(float));
    view->ops->close(view);
    return ring.own;
}

static void stall_in_replay(Device *device, Group *group) {
    Ring ring = ring_of_ones(group, device);
    for (int round = 0; round < (group->member == 0 ? 3 : 2); round++)
        group_replay(group, device, 0, pass_on, &ring);
    device->ops->wait(device);
    clock_sleep(PATIENT_SECONDS);
}

// Rank 0 waits for the last rank, which never sends, or even closes its end.
static void stall(Device *device, Group *group, bool deserts) {
    if (group->member == 0) {
        group->ops->start(group, &(Transfer){group->size - 1, false, device->ops->allocate(device, 8), 8}, 1);
        group->ops->finish(group);
        device->ops->wait(device);
    } else if (deserts) {
        group->ops->close(group);
    }
    clock_sleep(PATIENT_SECONDS);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    World *world = world_open();
    Device *device = open_device(world->local_rank);
    bool stalls = strncmp(argv[1], "stall", strlen("stall")) == 0;
    double short_limit = device->kind == DEVICE_CPU ? 0.3 : 20; // NCCL must connect within it
    Group *group = open_everyone(world, device, stalls ? short_limit : PATIENT_SECONDS);
    void *in_use = NULL;
    if (strcmp(argv[1], "stall-in-replay") == 0)
        stall_in_replay(device, group);
    else if (strcmp(argv[1], "replay") == 0)
        in_use = check_replays(device, group);
    else if (stalls || strcmp(argv[1], "desert") == 0)
        stall(device, group, !stalls);
    else if (strcmp(argv[1], "long") == 0)
        contract_check_long_transfer(group, device, ((size_t)1 << 31) + 12345);
    else if (strcmp(argv[1], "subgroups") == 0)
        check_subgroup(world, device, group);
    else
        contract_check(group, device);
    group->ops->close(group);
    if (in_use)
        device->ops->release(device, in_use);
    device->ops->close(device);
    printf("rank %d passed\n", world->rank);
    world_close(world);
    return EXIT_DONE;
}
