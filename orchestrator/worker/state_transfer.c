#include "orchestrator/worker/state_transfer.h"

#include "orchestrator/worker/sync.h"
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

static TensorSet view_of(const Shards *shards, Role role, Role lender) {
    TensorSet set = {shards_like(shards, shards->device), .lender = lender};
    if (lender != role)
        return set;
    Arena dry_run = {0};
    shards_allocate(&set.shards, &dry_run);
    set.bytes = dry_run.used;
    memcpy(set.shards.data, shards->data, (size_t)shards->table->count * sizeof *shards->data);
    return set;
}

RescaleState rescale_state_of(Worker *worker) {
    RescaleState state = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *sets[MAX_STATE_SETS];
        state.counts[role] = worker_holds(worker, role) ? worker_state(worker, role, sets) : 0;
        for (int32_t i = 0; i < state.counts[role]; i++) {
            state.sets[role][i] = view_of(sets[i], role, worker_lender(worker, role, worker->rank));
            state.bytes += state.sets[role][i].bytes;
            state.largest = LARGER(state.largest, state.sets[role][i].bytes);
        }
    }
    return state;
}

static void copy_to_host(TensorSet *set) {
    Shards on_device = set->shards;
    set->on_host = NEW(char, set->bytes);
    set->shards = shards_like(&on_device, on_device.device);
    shards_allocate(&set->shards, &(Arena){set->on_host, .capacity = set->bytes});
    for (int32_t i = 0; i < on_device.table->count; i++)
        on_device.device->ops->download(on_device.device, set->shards.data[i], on_device.data[i],
                                        tensor_bytes(&on_device, i));
    shards_free(&on_device);
}

void rescale_state_to_host(RescaleState *state) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        for (int32_t i = 0; i < state->counts[role]; i++)
            if (state->sets[role][i].lender == role)
                copy_to_host(&state->sets[role][i]);
}

void rescale_state_free(RescaleState *state) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        for (int32_t i = 0; i < state->counts[role]; i++) {
            shards_free(&state->sets[role][i].shards);
            free(state->sets[role][i].on_host);
        }
    }
}

size_t rescale_state_scratch_bytes(const RescaleState *state) {
    return MODEL_LOAD_SCRATCH + state->largest;
}

// Among the ranks that hold a role before or after the rescale.
typedef struct {
    Group *group;
    PoolPair pools;
    const Worker *at; // the old or the new: whose device and scratch this rank works with
} RoleTransfer;

static RoleTransfer transfer_open(const RankState *rank_state, const Worker *old, const Worker *new,
                                  Role role) {
    World *world = rank_state->world;
    const Pool *before = &old->placement->pools[role], *after = &new->placement->pools[role];
    int32_t *ranks = NEW(int32_t, world->size), count = 0;
    for (int32_t rank = 0; rank < world->size; rank++)
        if (pool_member(before, rank) >= 0 || pool_member(after, rank) >= 0)
            ranks[count++] = rank;
    const Worker *at = new->device ? new : old;
    Group *group = world_group(world, at->device, ranks, count, rank_state->job->timeout);
    group_connect(group, TRAFFIC_ONCE);
    return (RoleTransfer){group, {*before, *after, ranks, count, rank_state->sites.hosts}, at};
}

static void transfer_close(RoleTransfer *transfer) {
    transfer->group->ops->close(transfer->group);
    free((void *)transfer->pools.ranks);
}

// `from` or `to` is NULL where this rank has no such part.
static int64_t transfer_shards(const RoleTransfer *transfer, const Shards *from, const Shards *to) {
    const Shards *either = from ? from : to;
    REQUIRE(either);
    TransferPlan *plan = plan_between_pools(transfer->pools, either->table, either->dtype, BUCKET_BYTES);
    Device *device = transfer->at->device;
    reshard(plan, from, to, device, transfer->group, worker_scratch(transfer->at),
            transfer->at->job->sync.verify);
    device->ops->wait(device);
    int64_t sent = plan_totals(plan).sent_bytes;
    plan_free(plan);
    return sent;
}

// A set on the host goes back to the device first, behind the buckets.
static int64_t transfer_set(const RoleTransfer *transfer, const TensorSet *set, const Shards *to) {
    if (!set || !set->on_host)
        return transfer_shards(transfer, set ? &set->shards : NULL, to);
    Device *device = transfer->at->device;
    char *landing = (char *)worker_scratch(transfer->at) + MODEL_LOAD_SCRATCH;
    Shards landed = shards_like(&set->shards, device);
    shards_allocate(&landed, &(Arena){landing, .capacity = set->bytes});
    device->ops->upload(device, landing, set->on_host, set->bytes);
    int64_t sent = transfer_shards(transfer, &landed, to);
    shards_free(&landed);
    return sent;
}

// Its values, as this role's member holds them.
static TensorSet set_to_give(const RescaleState *state, Role role, int32_t index) {
    const TensorSet *own = &state->sets[role][index];
    if (own->lender == role)
        return *own;
    TensorSet lent = state->sets[own->lender][state->counts[own->lender] - 1];
    lent.shards.mesh = own->shards.mesh;
    lent.shards.member = own->shards.member;
    return lent;
}

static bool borrows_everywhere(const Worker *worker, Role role) {
    const Pool *pool = &worker->placement->pools[role];
    for (int32_t member = 0; member < pool->count; member++)
        if (worker_lender(worker, role, pool->ranks[member]) == role)
            return false;
    return true;
}

void rescale_state_transfer(const RescaleState *state, const RankState *rank_state, const Worker *old,
                            Worker *new, int64_t sent_bytes[ROLE_COUNT]) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Shards *targets[MAX_STATE_SETS] = {0};
        int32_t taken = worker_holds(new, role) ? worker_state(new, role, targets) : 0;
        int32_t given = state->counts[role], sets = LARGER(taken, given);
        sent_bytes[role] = 0;
        if (sets == 0 || borrows_everywhere(new, role))
            continue;
        RoleTransfer transfer = transfer_open(rank_state, old, new, role);
        for (int32_t i = 0; i < sets; i++) {
            bool is_frozen = i == sets - 1 && worker_has_frozen_weights(new, role);
            transfer.pools.from.mesh.partitioned = !is_frozen || worker_gathers(old, role);
            transfer.pools.to.mesh.partitioned = !is_frozen || worker_gathers(new, role);
            TensorSet set = given ? set_to_give(state, role, i) : (TensorSet){0};
            sent_bytes[role] += transfer_set(&transfer, given ? &set : NULL, targets[i]);
        }
        transfer_close(&transfer);
    }
}
