#include "orchestrator/worker/moved_state.h"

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
    shards_allocate(&parcel.shards, &dry_run);
    parcel.bytes = dry_run.used;
    memcpy(parcel.shards.data, set->data, (size_t)set->table->count * sizeof *set->data);
    return parcel;
}

MovedState moved_state_of(Roles *roles) {
    MovedState moved_state = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *sets[MAX_STATE_SETS];
        moved_state.counts[role] = roles_holds(roles, role) ? roles_state(roles, role, sets) : 0;
        for (int32_t i = 0; i < moved_state.counts[role]; i++) {
            moved_state.parcels[role][i] = parcel_of(sets[i], role, roles_lender(roles, role, roles->rank));
            moved_state.bytes += moved_state.parcels[role][i].bytes;
            moved_state.largest = LARGER(moved_state.largest, moved_state.parcels[role][i].bytes);
        }
    }
    return moved_state;
}

static void stow(Parcel *parcel) {
    Shards on_device = parcel->shards;
    parcel->stowed = NEW(char, parcel->bytes);
    parcel->shards = shards_like(&on_device, on_device.device);
    shards_allocate(&parcel->shards, &(Arena){parcel->stowed, .capacity = parcel->bytes});
    for (int32_t i = 0; i < on_device.table->count; i++)
        on_device.device->ops->download(on_device.device, parcel->shards.data[i], on_device.data[i],
                                        tensor_bytes(&on_device, i));
    shards_free(&on_device);
}

void moved_state_stow(MovedState *moved_state) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        for (int32_t i = 0; i < moved_state->counts[role]; i++)
            if (moved_state->parcels[role][i].lender == role)
                stow(&moved_state->parcels[role][i]);
}

void moved_state_free(MovedState *moved_state) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        for (int32_t i = 0; i < moved_state->counts[role]; i++) {
            shards_free(&moved_state->parcels[role][i].shards);
            free(moved_state->parcels[role][i].stowed);
        }
    }
}

size_t moved_state_scratch_bytes(const MovedState *moved_state) {
    return MODEL_LOAD_SCRATCH + moved_state->largest;
}

// The ranks that hold a role before or after the move.
typedef struct {
    Group *group;
    const Pool *before, *after;
    int32_t *from, *to; // the group's member for each member of those pools
    int32_t *hosts;     // by the group's member
    const Roles *at;    // the roles whose device and scratch this rank works with
} MoveTransfer;

static MoveTransfer transfer_open(const RankState *rank_state, const Roles *old, const Roles *new,
                                  Role role) {
    World *world = rank_state->world;
    const Pool *before = &old->placement->pools[role], *after = &new->placement->pools[role];
    MoveTransfer transfer = {NULL,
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
            transfer.from[gives] = count;
        if (takes >= 0)
            transfer.to[takes] = count;
        transfer.hosts[count] = rank_state->sites.hosts[rank];
        ranks[count] = rank;
        count += gives >= 0 || takes >= 0;
    }
    transfer.group = world_group(world, transfer.at->device, ranks, count, rank_state->job->timeout);
    group_connect(transfer.group, TRAFFIC_ONCE);
    free(ranks);
    return transfer;
}

static void transfer_close(MoveTransfer *transfer) {
    transfer->group->ops->close(transfer->group);
    free(transfer->from);
    free(transfer->to);
    free(transfer->hosts);
}

// `from` or `to` is NULL where this rank has no such part.
static int64_t carry(const MoveTransfer *transfer, const Shards *from, const Shards *to) {
    const Shards *either = from ? from : to;
    REQUIRE(either);
    Placed before = {transfer->before->mesh, transfer->from, either->dtype};
    Placed after = {transfer->after->mesh, transfer->to, either->dtype};
    before.mesh.partitioned = after.mesh.partitioned = either->mesh.partitioned;
    TransferPlan *plan = plan_create(either->table, before, after,
                                     (Topology){transfer->group->size, transfer->hosts}, BUCKET_BYTES);
    Device *device = transfer->at->device;
    reshard(plan, from, to, device, transfer->group, roles_scratch(transfer->at),
            transfer->at->job->sync.verify);
    device->ops->wait(device);
    int64_t sent = plan_totals(plan).sent_bytes;
    plan_free(plan);
    return sent;
}

// A stowed parcel goes back to the device first, behind the buckets.
static int64_t carry_parcel(const MoveTransfer *transfer, const Parcel *parcel, const Shards *to) {
    if (!parcel || !parcel->stowed)
        return carry(transfer, parcel ? &parcel->shards : NULL, to);
    Device *device = transfer->at->device;
    char *landing = (char *)roles_scratch(transfer->at) + MODEL_LOAD_SCRATCH;
    Shards landed = shards_like(&parcel->shards, device);
    shards_allocate(&landed, &(Arena){landing, .capacity = parcel->bytes});
    device->ops->upload(device, landing, parcel->stowed, parcel->bytes);
    int64_t sent = carry(transfer, &landed, to);
    shards_free(&landed);
    return sent;
}

// Its values, as this role's member holds them.
static Parcel parcel_to_give(const MovedState *moved_state, Role role, int32_t set) {
    const Parcel *own = &moved_state->parcels[role][set];
    if (own->lender == role)
        return *own;
    Parcel lent = moved_state->parcels[own->lender][moved_state->counts[own->lender] - 1];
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

void moved_state_deliver(const MovedState *moved_state, const RankState *rank_state, const Roles *old,
                         Roles *new, int64_t sent_bytes[ROLE_COUNT]) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *targets[MAX_STATE_SETS] = {0};
        int32_t taken = roles_holds(new, role) ? roles_state(new, role, targets) : 0;
        int32_t given = moved_state->counts[role], sets = LARGER(taken, given);
        sent_bytes[role] = 0;
        if (sets == 0 || borrows_everywhere(new, role))
            continue;
        MoveTransfer transfer = transfer_open(rank_state, old, new, role);
        for (int32_t i = 0; i < sets; i++) {
            Parcel parcel = given ? parcel_to_give(moved_state, role, i) : (Parcel){0};
            sent_bytes[role] += carry_parcel(&transfer, given ? &parcel : NULL, targets[i]);
        }
        transfer_close(&transfer);
    }
}
