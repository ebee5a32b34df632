#include "orchestrator/worker/cargo.h"

#include "reshard/executor.h"

#include <string.h>

// Four of them fit the scratch that every worker has.
enum { BUCKET_BYTES = MODEL_LOAD_SCRATCH / 8 };

static Shards shards_like(const Shards *shards, Device *device) {
    return shards_create(device, shards->table, shards->mesh, shards->member, shards->dtype);
}

static size_t tensor_bytes(const Shards *shards, int32_t param) {
    return (size_t)box_size(shards_box(shards, param)) * dtype_size(shards->dtype);
}

static Parcel parcel_of(const Shards *set, Role role, Role lender) {
    Parcel parcel = {shards_like(set, set->device), .lender = lender};
    if (lender != role)
        return parcel;
    Arena dry_run = {0};
    shards_place(&parcel.shards, &dry_run);
    parcel.bytes = dry_run.used;
    memcpy(parcel.shards.data, set->data, (size_t)set->table->count * sizeof *set->data);
    return parcel;
}

Cargo cargo_of(Roles *roles) {
    Cargo cargo = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *sets[MAX_STATE_SETS];
        cargo.counts[role] = roles_holds(roles, role) ? roles_state(roles, role, sets) : 0;
        for (int32_t i = 0; i < cargo.counts[role]; i++) {
            cargo.parcels[role][i] = parcel_of(sets[i], role, roles_lender(roles, role, roles->rank));
            cargo.bytes += cargo.parcels[role][i].bytes;
            cargo.largest = LARGER(cargo.largest, cargo.parcels[role][i].bytes);
        }
    }
    return cargo;
}

static void stow(Parcel *parcel) {
    Shards on_device = parcel->shards;
    parcel->stowed = NEW(char, parcel->bytes);
    parcel->shards = shards_like(&on_device, on_device.device);
    shards_place(&parcel->shards, &(Arena){parcel->stowed, .capacity = parcel->bytes});
    for (int32_t i = 0; i < on_device.table->count; i++)
        on_device.device->ops->download(on_device.device, parcel->shards.data[i], on_device.data[i],
                                        tensor_bytes(&on_device, i));
    shards_free(&on_device);
}

void cargo_stow(Cargo *cargo) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        for (int32_t i = 0; i < cargo->counts[role]; i++)
            if (cargo->parcels[role][i].lender == role)
                stow(&cargo->parcels[role][i]);
}

void cargo_free(Cargo *cargo) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        for (int32_t i = 0; i < cargo->counts[role]; i++) {
            shards_free(&cargo->parcels[role][i].shards);
            free(cargo->parcels[role][i].stowed);
        }
    }
}

size_t cargo_scratch_bytes(const Cargo *cargo) {
    return MODEL_LOAD_SCRATCH + cargo->largest;
}

// The ranks that hold a role before or after the move.
typedef struct {
    Group *group;
    const Pool *before, *after;
    int32_t *from, *to; // the group's member for each member of those pools
    int32_t *hosts;     // by the group's member
    const Roles *at;    // the roles whose device and scratch this rank works with
} Convoy;

static Convoy convoy_open(const Station *station, const Roles *old, const Roles *new, Role role) {
    World *world = station->world;
    const Pool *before = &old->placement->pools[role], *after = &new->placement->pools[role];
    Convoy convoy = {NULL,
                     before,
                     after,
                     NEW(int32_t, before->count),
                     NEW(int32_t, after->count),
                     NEW(int32_t, world->size),
                     new->device ? new : old};
    int32_t *ranks = NEW(int32_t, world->size), count = 0;
    for (int32_t rank = 0; rank < world->size; rank++) {
        int32_t gives = pool_member(before, rank), takes = pool_member(after, rank);
        if (gives >= 0)
            convoy.from[gives] = count;
        if (takes >= 0)
            convoy.to[takes] = count;
        convoy.hosts[count] = station->sites.hosts[rank];
        ranks[count] = rank;
        count += gives >= 0 || takes >= 0;
    }
    convoy.group = world_group(world, convoy.at->device, ranks, count, station->job->timeout);
    group_connect(convoy.group, TRAFFIC_ONCE);
    free(ranks);
    return convoy;
}

static void convoy_close(Convoy *convoy) {
    convoy->group->ops->close(convoy->group);
    free(convoy->from);
    free(convoy->to);
    free(convoy->hosts);
}

// `from` or `to` is NULL where this rank has no such part.
static int64_t carry(const Convoy *convoy, const Shards *from, const Shards *to) {
    const Shards *either = from ? from : to;
    REQUIRE(either);
    Placed before = {convoy->before->mesh, convoy->from, either->dtype};
    Placed after = {convoy->after->mesh, convoy->to, either->dtype};
    before.mesh.partitioned = after.mesh.partitioned = either->mesh.partitioned;
    TransferPlan *plan = plan_create(either->table, before, after,
                                     (Topology){convoy->group->size, convoy->hosts}, BUCKET_BYTES);
    Device *device = convoy->at->device;
    reshard(plan, from, to, device, convoy->group, roles_scratch(convoy->at), convoy->at->job->sync.verify);
    device->ops->wait(device);
    int64_t sent = plan_totals(plan).sent_bytes;
    plan_free(plan);
    return sent;
}

// A stowed parcel goes back to the device first, behind the buckets.
static int64_t carry_parcel(const Convoy *convoy, const Parcel *parcel, const Shards *to) {
    if (!parcel || !parcel->stowed)
        return carry(convoy, parcel ? &parcel->shards : NULL, to);
    Device *device = convoy->at->device;
    char *landing = (char *)roles_scratch(convoy->at) + MODEL_LOAD_SCRATCH;
    Shards landed = shards_like(&parcel->shards, device);
    shards_place(&landed, &(Arena){landing, .capacity = parcel->bytes});
    device->ops->upload(device, landing, parcel->stowed, parcel->bytes);
    int64_t sent = carry(convoy, &landed, to);
    shards_free(&landed);
    return sent;
}

// Its values, as this role's member holds them.
static Parcel parcel_to_give(const Cargo *cargo, Role role, int32_t set) {
    const Parcel *own = &cargo->parcels[role][set];
    if (own->lender == role)
        return *own;
    Parcel lent = cargo->parcels[own->lender][cargo->counts[own->lender] - 1];
    lent.shards.mesh = own->shards.mesh;
    lent.shards.member = own->shards.member;
    return lent;
}

static bool borrows_everywhere(const Roles *roles, Role role) {
    const Pool *pool = &roles->placement->pools[role];
    for (int32_t member = 0; member < pool->count; member++)
        if (roles_lender(roles, role, pool->ranks[member]) == role)
            return false;
    return true;
}

void cargo_deliver(const Cargo *cargo, const Station *station, const Roles *old, Roles *new,
                   int64_t sent_bytes[ROLE_COUNT]) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *targets[MAX_STATE_SETS] = {0};
        int32_t taken = roles_holds(new, role) ? roles_state(new, role, targets) : 0;
        int32_t given = cargo->counts[role], sets = LARGER(taken, given);
        sent_bytes[role] = 0;
        if (sets == 0 || borrows_everywhere(new, role))
            continue;
        Convoy convoy = convoy_open(station, old, new, role);
        for (int32_t i = 0; i < sets; i++) {
            Parcel parcel = given ? parcel_to_give(cargo, role, i) : (Parcel){0};
            sent_bytes[role] += carry_parcel(&convoy, given ? &parcel : NULL, targets[i]);
        }
        convoy_close(&convoy);
    }
}
