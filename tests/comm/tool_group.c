// Checks groups under mpirun, on the device that BATON_TEST_DEVICE names.
// Usage: tool_group contract | subgroups | long | stall
#include "base/clock.h"
#include "base/memory.h"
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
    bool stalls = strcmp(argv[1], "stall") == 0;
    double short_limit = device->kind == DEVICE_CPU ? 0.3 : 20; // NCCL must connect within it
    Group *group = open_everyone(world, device, stalls ? short_limit : PATIENT_SECONDS);
    if (stalls || strcmp(argv[1], "desert") == 0)
        stall(device, group, !stalls);
    else if (strcmp(argv[1], "long") == 0)
        contract_check_long_transfer(group, device, ((size_t)1 << 31) + 12345);
    else if (strcmp(argv[1], "subgroups") == 0)
        check_subgroup(world, device, group);
    else
        contract_check(group, device);
    group->ops->close(group);
    device->ops->close(device);
    printf("rank %d passed\n", world->rank);
    world_close(world);
    return EXIT_DONE;
}
