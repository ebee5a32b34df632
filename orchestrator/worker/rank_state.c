#include "orchestrator/worker/rank_state.h"

#include "kernels/cpu/host_memory.h"
#include "orchestrator/worker/memory_plan.h"
#include "orchestrator/worker/sync.h"
#include "reshard/cluster.h"

// A device is opened for each placement, since its threads and its recorded graphs suit only one.
static bool open_device(const RankState *rank_state, Worker *worker, Error *error) {
    const Placement *placement = worker->placement;
    if (worker->rank >= placement->workers)
        return true;
    DeviceRequest request = site_request(rank_state->world, rank_state->job, placement, &rank_state->sites);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (worker_holds(worker, role) && !assets_check_device(rank_state->assets, role, request.kind, error))
            return false;
    worker->device = device_open(request, error);
    return worker->device != NULL;
}

// A block that its rank could give up before it takes the next.
typedef struct {
    int32_t host;
    uint64_t gpu;
    DeviceKind kind;
    size_t bytes;
} Block;

// Collective. The bytes of such blocks on this rank's device.
static size_t bytes_to_be_freed(const RankState *rank_state, const Worker *worker) {
    Block mine = {.host = -1}, *all = NEW(Block, rank_state->world->size);
    if (worker->device)
        mine = (Block){rank_state->sites.hosts[worker->rank],
                       site_of(worker->placement, &rank_state->sites, worker->rank).gpu, worker->device->kind,
                       rank_state->worker ? rank_state->worker->plan.total_bytes : 0};
    world_share(rank_state->world, all, &mine, sizeof mine);
    size_t bytes = 0;
    for (const Block *other = all; other < all + rank_state->world->size; other++)
        if (other->host == mine.host && other->gpu == mine.gpu && other->kind == mine.kind)
            bytes += other->bytes;
    free(all);
    return bytes;
}

static size_t share_of(size_t bytes, int32_t sharers) {
    size_t share = bytes / (size_t)sharers;
    return share > RESERVED_BYTES ? share - RESERVED_BYTES : 0;
}

// Those on this rank's host, this one among them.
static int32_t count_workers_here(const RankState *rank_state, const Worker *worker) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < worker->placement->workers; rank++)
        count += rank_state->sites.hosts[rank] == rank_state->sites.hosts[worker->rank];
    return LARGER(count, 1);
}

// A rescale connects its groups only once the old ones are closed, since a full device has no room for both.
static size_t nccl_growth(const RankState *rank_state, const Worker *next) {
    if (!rank_state->worker || next->device->kind == DEVICE_CPU)
        return 0;
    size_t before = groups_nccl_bytes(&rank_state->worker->groups, rank_state->sites.hosts, next->rank);
    return LARGER(groups_nccl_bytes(&next->groups, rank_state->sites.hosts, next->rank), before) - before;
}

// No rank allocates before all have planned, so those that share a device see the same free memory.
static bool plan_memory(const RankState *rank_state, Worker *worker, FreeMemory *memory, Error *error) {
    size_t to_be_freed = bytes_to_be_freed(rank_state, worker);
    if (!worker->device)
        return true;
    size_t free_now = worker->device->ops->free_bytes(worker->device);
    int32_t sharers = site_of(worker->placement, &rank_state->sites, worker->rank).sharers;
    memory->now = share_of(free_now, sharers);
    memory->cleared = share_of(free_now + to_be_freed, sharers);
    memory->cleared -= SMALLER(nccl_growth(rank_state, worker), memory->cleared);
    size_t host_share = share_of(host_memory_available(), count_workers_here(rank_state, worker));
    return worker_plan_memory(worker, (Budget){memory->cleared, host_share}, error);
}

// A replica waits for the slowest one's whole share of an update. That may be longer than `timeout`, and only
// the controller can tell it from a hang.
static double group_time_limit(const Job *job) {
    return LARGER(job->timeout, job->startup_timeout);
}

Worker *rank_state_plan(const RankState *rank_state, const Placement *placement, FreeMemory *memory,
                        Error *error) {
    World *world = rank_state->world;
    Placement copy = placement_clone(placement);
    Worker *worker = NEW(Worker, 1);
    *worker = (Worker){rank_state->job, rank_state->assets, rank_state->sizes, CLONE(Placement, &copy, 1),
                       world->rank};
    *memory = (FreeMemory){0};
    bool ok = world_agree(world, open_device(rank_state, worker, error), error);
    if (ok && worker->device) {
        worker->groups = groups_open(world, worker->device, worker->placement, rank_state->sites.hosts,
                                     group_time_limit(rank_state->job));
        sync_plan(worker, rank_state->sites.hosts);
        if (!rank_state->worker) // so that the plan has only what NCCL has left
            groups_connect(&worker->groups, TRAFFIC_EVERY_STEP);
    }
    // The trials take memory, so they wait until all ranks have read what is free.
    if (ok && world_agree(world, plan_memory(rank_state, worker, memory, error), error) &&
        world_agree(world, !worker->device || worker_check_invariance(worker, error), error))
        return worker;
    rank_state_discard(worker);
    return NULL;
}

// Then the weights lie alike in both, and the transfer finds them where they belong.
static bool hold_same_models(const RankState *rank_state, const Worker *old, const Worker *new) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (!weight_parts_equal(worker_weight_part(old, role, old->rank),
                                worker_weight_part(new, role, new->rank)))
            return false;
    }
    return new->device && old->plan.offload.frozen == new->plan.offload.frozen &&
           (new->device->kind == DEVICE_CPU ||
            site_of(old->placement, &rank_state->sites, old->rank).index ==
                site_of(new->placement, &rank_state->sites, new->rank).index);
}

bool rank_state_allocate(const RankState *rank_state, Worker *new, Error *error) {
    Worker *old = rank_state->worker;
    bool inherits = old->model_memory && hold_same_models(rank_state, old, new);
    if (inherits) {
        REQUIRE(new->plan.model_bytes == old->plan.model_bytes);
        new->model_memory = old->model_memory;
    }
    bool ok = world_agree(rank_state->world, !new->device || worker_allocate(new, error), error);
    if (inherits)
        (ok ? old : new)->model_memory = NULL;
    return ok;
}

void rank_state_discard(Worker *worker) {
    if (!worker)
        return;
    worker_free(worker);
    groups_close(&worker->groups);
    if (worker->device)
        worker->device->ops->close(worker->device);
    placement_free((Placement *)worker->placement);
    free((void *)worker->placement);
    free(worker);
}

void rank_state_replace(RankState *rank_state, Worker *next) {
    rank_state_discard(rank_state->worker);
    rank_state->worker = next;
    groups_connect(&next->groups, TRAFFIC_EVERY_STEP);
}

bool rank_state_open(RankState *rank_state, Placement *placement, Error *error) {
    const Job *job = rank_state->job;
    rank_state->sites = sites_find(rank_state->world, placement);
    rank_state->worker = rank_state_plan(rank_state, placement, &(FreeMemory){0}, error);
    if (!rank_state->worker && job->trainer.shard_weights == JOB_AUTO &&
        placement_shard_weights(placement, job))
        rank_state->worker = rank_state_plan(rank_state, placement, &(FreeMemory){0}, error);
    if (!rank_state->worker || !rank_state_allocate(rank_state, rank_state->worker, error))
        return false;
    worker_load_frozen(rank_state->worker);
    return true;
}

void rank_state_close(RankState *rank_state) {
    rank_state_discard(rank_state->worker);
    sites_free(&rank_state->sites);
    *rank_state = (RankState){0};
}
