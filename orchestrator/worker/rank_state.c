#include "orchestrator/worker/rank_state.h"

#include "kernels/cpu/host_memory.h"
#include "orchestrator/worker/sync.h"
#include "reshard/cluster.h"

// A device is opened for each placement, since its threads and its recorded graphs suit only one.
static bool open_device(const RankState *rank_state, Roles *roles, Error *error) {
    const Placement *placement = roles->placement;
    if (roles->rank >= placement->workers)
        return true;
    DeviceRequest request = site_request(rank_state->world, rank_state->job, placement, &rank_state->sites);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_holds(roles, role) && !assets_check_device(rank_state->assets, role, request.kind, error))
            return false;
    roles->device = device_open(request, error);
    return roles->device != NULL;
}

// A block that its rank could give up before it takes the next.
typedef struct {
    int32_t host;
    uint64_t gpu;
    DeviceKind kind;
    size_t bytes;
} Block;

// Collective. The bytes of such blocks on this rank's device.
static size_t bytes_to_be_freed(const RankState *rank_state, const Roles *roles) {
    Block mine = {.host = -1}, *all = NEW(Block, rank_state->world->size);
    if (roles->device)
        mine = (Block){rank_state->sites.hosts[roles->rank],
                       site_of(roles->placement, &rank_state->sites, roles->rank).gpu, roles->device->kind,
                       rank_state->roles ? rank_state->roles->plan.total_bytes : 0};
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
static int32_t count_workers_here(const RankState *rank_state, const Roles *roles) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < roles->placement->workers; rank++)
        count += rank_state->sites.hosts[rank] == rank_state->sites.hosts[roles->rank];
    return LARGER(count, 1);
}

// A rescale connects its groups only once the old ones are closed, since a full device has no room for both.
static size_t nccl_growth(const RankState *rank_state, const Roles *next) {
    if (!rank_state->roles || next->device->kind == DEVICE_CPU)
        return 0;
    size_t before = groups_nccl_bytes(&rank_state->roles->groups, rank_state->sites.hosts, next->rank);
    return LARGER(groups_nccl_bytes(&next->groups, rank_state->sites.hosts, next->rank), before) - before;
}

// No rank allocates before all have planned, so those that share a device see the same free memory.
static bool plan_memory(const RankState *rank_state, Roles *roles, FreeMemory *memory, Error *error) {
    size_t to_be_freed = bytes_to_be_freed(rank_state, roles);
    if (!roles->device)
        return true;
    size_t free_now = roles->device->ops->free_bytes(roles->device);
    int32_t sharers = site_of(roles->placement, &rank_state->sites, roles->rank).sharers;
    memory->now = share_of(free_now, sharers);
    memory->cleared = share_of(free_now + to_be_freed, sharers);
    memory->cleared -= SMALLER(nccl_growth(rank_state, roles), memory->cleared);
    size_t host_share = share_of(host_memory_available(), count_workers_here(rank_state, roles));
    return roles_plan(roles, (Budget){memory->cleared, host_share}, error);
}

static void connect_groups(const Roles *roles) {
    groups_connect(&roles->groups,
                   roles->job->numerics == JOB_NUMERICS_EXACT ? TRAFFIC_EVERY_STEP : TRAFFIC_WITH_SUMS);
}

// A CPU's peer may be in one pass for longer than `timeout`, and only the controller can tell that from a
// hang.
static double group_time_limit(const Job *job, const Device *device) {
    return device->kind == DEVICE_CPU ? LARGER(job->timeout, job->startup_timeout) : job->timeout;
}

Roles *rank_state_plan(const RankState *rank_state, const Placement *placement, FreeMemory *memory,
                       Error *error) {
    World *world = rank_state->world;
    Placement copy = placement_clone(placement);
    Roles *roles = NEW(Roles, 1);
    *roles = (Roles){rank_state->job, rank_state->assets, rank_state->outline, CLONE(Placement, &copy, 1),
                     world->rank};
    *memory = (FreeMemory){0};
    bool ok = world_agree(world, open_device(rank_state, roles, error), error);
    if (ok && roles->device) {
        roles->groups = groups_open(world, roles->device, roles->placement,
                                    group_time_limit(rank_state->job, roles->device));
        sync_plan(roles, rank_state->sites.hosts);
        if (!rank_state->roles) // so that the plan has only what NCCL has left
            connect_groups(roles);
    }
    // The trials take memory, so they wait until all ranks have read what is free.
    if (ok && world_agree(world, plan_memory(rank_state, roles, memory, error), error) &&
        world_agree(world, !roles->device || roles_check_invariance(roles, error), error))
        return roles;
    rank_state_discard(roles);
    return NULL;
}

// Then the weights lie alike in both, and the transfer finds them where they belong.
static bool hold_same_models(const RankState *rank_state, const Roles *old, const Roles *new) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *before = &old->placement->pools[role], *after = &new->placement->pools[role];
        if (pool_shard(before, old->rank) != pool_shard(after, new->rank) ||
            (roles_holds(old, role) && !meshes_cut_alike(before->mesh, after->mesh)))
            return false;
    }
    return new->device && old->plan.offload.reference == new->plan.offload.reference &&
           (new->device->kind == DEVICE_CPU ||
            site_of(old->placement, &rank_state->sites, old->rank).index ==
                site_of(new->placement, &rank_state->sites, new->rank).index);
}

bool rank_state_allocate(const RankState *rank_state, Roles *new, Error *error) {
    Roles *old = rank_state->roles;
    bool inherits = old->model_memory && hold_same_models(rank_state, old, new);
    if (inherits) {
        REQUIRE(new->plan.model_bytes == old->plan.model_bytes);
        new->model_memory = old->model_memory;
    }
    bool ok = world_agree(rank_state->world, !new->device || roles_allocate(new, error), error);
    if (inherits)
        (ok ? old : new)->model_memory = NULL;
    return ok;
}

void rank_state_discard(Roles *roles) {
    if (!roles)
        return;
    roles_free(roles);
    groups_close(&roles->groups);
    if (roles->device)
        roles->device->ops->close(roles->device);
    placement_free((Placement *)roles->placement);
    free((void *)roles->placement);
    free(roles);
}

void rank_state_replace(RankState *rank_state, Roles *next) {
    rank_state_discard(rank_state->roles);
    rank_state->roles = next;
    connect_groups(next);
}

bool rank_state_open(RankState *rank_state, const Placement *placement, Error *error) {
    rank_state->sites = sites_find(rank_state->world, placement);
    rank_state->roles = rank_state_plan(rank_state, placement, &(FreeMemory){0}, error);
    if (!rank_state->roles || !rank_state_allocate(rank_state, rank_state->roles, error))
        return false;
    roles_load_frozen(rank_state->roles);
    return true;
}

void rank_state_close(RankState *rank_state) {
    rank_state_discard(rank_state->roles);
    sites_free(&rank_state->sites);
    *rank_state = (RankState){0};
}
