#include "orchestrator/worker/station.h"

#include "kernels/cpu/host_memory.h"
#include "orchestrator/spec/placement_copy.h"
#include "orchestrator/worker/sync.h"
#include "reshard/planner/catalogue.h"

// Each tenancy has a device of its own, since its threads and its recorded graphs suit one placement.
static bool open_device(const Station *station, Roles *roles, Error *error) {
    const Placement *placement = roles->placement;
    if (roles->rank >= placement->workers)
        return true;
    DeviceRequest request = site_request(station->world, station->job, placement, &station->sites);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_holds(roles, role) && !assets_check_device(station->assets, role, request.kind, error))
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
static size_t bytes_to_be_freed(const Station *station, const Roles *roles) {
    Block mine = {.host = -1}, *all = NEW(Block, station->world->size);
    if (roles->device)
        mine = (Block){station->sites.hosts[roles->rank],
                       site_of(roles->placement, &station->sites, roles->rank).gpu, roles->device->kind,
                       station->tenancy ? station_roles(station)->plan.total_bytes : 0};
    world_share(station->world, all, &mine, sizeof mine);
    size_t bytes = 0;
    for (const Block *other = all; other < all + station->world->size; other++)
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
static int32_t count_workers_here(const Station *station, const Roles *roles) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < roles->placement->workers; rank++)
        count += station->sites.hosts[rank] == station->sites.hosts[roles->rank];
    return LARGER(count, 1);
}

// A move connects its groups only once the old ones are closed, since a full device has no room for both.
static size_t nccl_growth(const Station *station, const Roles *next) {
    if (!station->tenancy || next->device->kind == DEVICE_CPU)
        return 0;
    size_t before = groups_nccl_bytes(&station_roles(station)->groups, station->sites.hosts, next->rank);
    return LARGER(groups_nccl_bytes(&next->groups, station->sites.hosts, next->rank), before) - before;
}

// No rank allocates before all have planned, so those that share a device see the same free memory.
static bool plan_memory(const Station *station, Tenancy *tenancy, Error *error) {
    Roles *roles = &tenancy->roles;
    size_t to_be_freed = bytes_to_be_freed(station, roles);
    if (!roles->device)
        return true;
    size_t free_now = roles->device->ops->free_bytes(roles->device);
    int32_t sharers = site_of(roles->placement, &station->sites, roles->rank).sharers;
    tenancy->free_share = share_of(free_now, sharers);
    tenancy->cleared_share = share_of(free_now + to_be_freed, sharers);
    tenancy->cleared_share -= SMALLER(nccl_growth(station, roles), tenancy->cleared_share);
    tenancy->host_share = share_of(host_memory_available(), count_workers_here(station, roles));
    return roles_plan(roles, (Budget){tenancy->cleared_share, tenancy->host_share}, error);
}

void tenancy_connect(const Tenancy *tenancy) {
    bool is_exact = tenancy->roles.job->numerics == JOB_NUMERICS_EXACT;
    groups_connect(&tenancy->roles.groups, is_exact ? TRAFFIC_EVERY_STEP : TRAFFIC_WITH_SUMS);
}

// A CPU's peer may be in one pass for longer than `timeout`, and only the controller can tell that from a
// hang.
static double group_time_limit(const Job *job, const Device *device) {
    return device->kind == DEVICE_CPU ? LARGER(job->timeout, job->startup_timeout) : job->timeout;
}

Tenancy *tenancy_plan(const Station *station, const Placement *placement, Error *error) {
    World *world = station->world;
    Tenancy *tenancy = NEW(Tenancy, 1);
    tenancy->placement = placement_clone(placement);
    Roles *roles = &tenancy->roles;
    *roles = (Roles){station->job, station->assets, station->outline, &tenancy->placement, world->rank};
    bool ok = world_agree(world, open_device(station, roles, error), error);
    if (ok && roles->device) {
        roles->groups = groups_open(world, roles->device, roles->placement,
                                    group_time_limit(station->job, roles->device));
        sync_plan(roles, station->sites.hosts);
        if (!station->tenancy)
            tenancy_connect(tenancy);
    }
    // The trials take memory, so they wait until all ranks have read what is free.
    if (ok && world_agree(world, plan_memory(station, tenancy, error), error) &&
        world_agree(world, !roles->device || roles_check_invariance(roles, error), error))
        return tenancy;
    tenancy_free(tenancy);
    return NULL;
}

// Then the weights lie alike in both, and the transfer finds them where they belong.
static bool hold_same_models(const Station *station, const Roles *old, const Roles *new) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *before = &old->placement->pools[role], *after = &new->placement->pools[role];
        if (pool_shard(before, old->rank) != pool_shard(after, new->rank) ||
            (roles_holds(old, role) && !meshes_cut_alike(before->mesh, after->mesh)))
            return false;
    }
    return new->device && old->plan.offload.reference == new->plan.offload.reference &&
           (new->device->kind == DEVICE_CPU || site_of(old->placement, &station->sites, old->rank).index ==
                                                   site_of(new->placement, &station->sites, new->rank).index);
}

bool tenancy_allocate(const Station *station, Tenancy *tenancy, Error *error) {
    Roles *old = station_roles(station), *new = &tenancy->roles;
    bool inherits = old->model_memory && hold_same_models(station, old, new);
    if (inherits) {
        REQUIRE(new->plan.model_bytes == old->plan.model_bytes);
        new->model_memory = old->model_memory;
    }
    bool ok = world_agree(station->world, !new->device || roles_allocate(new, error), error);
    if (inherits)
        (ok ? old : new)->model_memory = NULL;
    return ok;
}

void tenancy_free(Tenancy *tenancy) {
    if (!tenancy)
        return;
    Roles *roles = &tenancy->roles;
    roles_free(roles);
    groups_close(&roles->groups);
    if (roles->device)
        roles->device->ops->close(roles->device);
    placement_free(&tenancy->placement);
    free(tenancy);
}

bool station_open(Station *station, const Placement *placement, Error *error) {
    station->sites = sites_find(station->world, placement);
    station->tenancy = tenancy_plan(station, placement, error);
    if (!station->tenancy || !tenancy_allocate(station, station->tenancy, error))
        return false;
    roles_load_frozen(station_roles(station));
    return true;
}

void station_close(Station *station) {
    tenancy_free(station->tenancy);
    sites_free(&station->sites);
    *station = (Station){0};
}
