#include "orchestrator/worker/sites.h"

#include "base/integers.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static int32_t *find_hosts(World *world) {
    uint64_t mine = XXH3_64bits(world->host, strlen(world->host)), *names = NEW(uint64_t, world->size);
    world_share(world, names, &mine, sizeof mine);
    int32_t *hosts = NEW(int32_t, world->size);
    for (int32_t rank = 0; rank < world->size; rank++)
        while (names[hosts[rank]] != names[rank])
            hosts[rank]++;
    free(names);
    return hosts;
}

Sites sites_find(World *world, const Placement *placement) {
    Sites sites = {world->size, find_hosts(world), NEW(GpuList, world->size)};
    bool uses_gpus = false;
    for (Role role = 0; role < ROLE_COUNT; role++)
        uses_gpus |= placement->pools[role].count > 0 && placement->pools[role].device == DEVICE_CUDA;
    if (uses_gpus)
        world_share(world, sites.gpus, &gpu_driver()->gpus, sizeof(GpuList));
    return sites;
}

void sites_free(Sites *sites) {
    free(sites->hosts);
    free(sites->gpus);
    *sites = (Sites){0};
}

typedef VECTOR(uint64_t) GpuIds;

static int32_t count_among(const GpuIds *ids, uint64_t gpu) {
    int32_t count = 0;
    for (size_t i = 0; i < ids->count; i++)
        count += ids->items[i] == gpu;
    return count;
}

int32_t sites_host_gpus(const Sites *sites, int32_t rank) {
    GpuIds seen = {0};
    for (int32_t other = 0; other < sites->ranks; other++)
        for (int32_t i = 0; sites->hosts[other] == sites->hosts[rank] && i < sites->gpus[other].count; i++)
            if (count_among(&seen, sites->gpus[other].ids[i]) == 0)
                PUSH(&seen, sites->gpus[other].ids[i]);
    free(seen.items);
    return (int32_t)seen.count;
}

Process *sites_processes(World *world) {
    Process mine = {.pid = getpid()}, *all = NEW(Process, world->size);
    snprintf(mine.host, sizeof mine.host, "%s", world->host);
    world_share(world, all, &mine, sizeof mine);
    return all;
}

// With no GPU it is index 0, and opening that says so.
static Site least_used(const GpuList *gpus, const GpuIds *taken) {
    int32_t best = 0;
    for (int32_t i = 1; i < gpus->count; i++)
        if (count_among(taken, gpus->ids[i]) < count_among(taken, gpus->ids[best]))
            best = i;
    return (Site){best, gpus->ids[best]};
}

Site site_of(const Placement *placement, const Sites *sites, int32_t rank) {
    DeviceKind kind = placement_device(placement, rank);
    GpuIds taken = {0};
    Site mine = {0};
    for (int32_t other = 0; other < placement->workers; other++) {
        if (sites->hosts[other] != sites->hosts[rank] || placement_device(placement, other) != kind)
            continue;
        Site site = kind == DEVICE_CUDA ? least_used(&sites->gpus[other], &taken) : (Site){0};
        PUSH(&taken, site.gpu);
        if (other == rank)
            mine = site;
    }
    mine.sharers = count_among(&taken, mine.gpu);
    free(taken.items);
    return mine;
}

DeviceRequest site_request(const World *world, const Job *job, const Placement *placement,
                           const Sites *sites) {
    return (DeviceRequest){.kind = placement_device(placement, world->rank),
                           .index = site_of(placement, sites, world->rank).index,
                           .threads = job->threads == JOB_AUTO ? world_core_share(world, placement->workers)
                                                               : job->threads,
                           .exact = job->numerics == JOB_NUMERICS_EXACT};
}
