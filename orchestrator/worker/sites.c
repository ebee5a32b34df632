#include "orchestrator/worker/sites.h"

#include "base/integers.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

int32_t *sites_hosts(World *world) {
    uint64_t mine = XXH3_64bits(world->host, strlen(world->host)), *names = NEW(uint64_t, world->size);
    world_share(world, names, &mine, sizeof mine);
    int32_t *hosts = NEW(int32_t, world->size);
    for (int32_t rank = 0; rank < world->size; rank++)
        while (names[hosts[rank]] != names[rank])
            hosts[rank]++;
    free(names);
    return hosts;
}

Process *sites_processes(World *world) {
    Process mine = {.pid = getpid()}, *all = NEW(Process, world->size);
    snprintf(mine.host, sizeof mine.host, "%s", world->host);
    world_share(world, all, &mine, sizeof mine);
    return all;
}

Site site_of(const Placement *placement, const int32_t *hosts, int32_t rank) {
    DeviceKind kind = placement_device(placement, rank);
    int32_t before = 0, all = 0, devices = kind == DEVICE_CUDA ? device_gpu_count() : 1;
    for (int32_t other = 0; other < placement->workers; other++) {
        if (hosts[other] == hosts[rank] && placement_device(placement, other) == kind) {
            before += other < rank;
            all++;
        }
    }
    devices = LARGER(devices, 1); // with none, opening the device says so
    int32_t index = before % devices;
    return (Site){index, CEIL_DIV(all - index, devices)};
}

DeviceRequest site_request(const World *world, const Job *job, const Placement *placement,
                           const int32_t *hosts) {
    return (DeviceRequest){.kind = placement_device(placement, world->rank),
                           .index = site_of(placement, hosts, world->rank).index,
                           .threads = job->threads == JOB_AUTO ? world_core_share(world, placement->workers)
                                                               : job->threads,
                           .exact = job->numerics == JOB_NUMERICS_EXACT};
}
