#include "orchestrator/worker/move.h"

#include "base/trace.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/worker/cargo.h"
#include "orchestrator/worker/sync.h"

// A move that has been planned, and found to fit.
typedef struct {
    Tenancy *next;
    Cargo cargo;
    bool through_host; // the old memory and the new do not fit side by side, on some rank
} Move;

static bool keeps_devices(const Placement *now, const Placement *target, Error *error) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (now->pools[role].count > 0 && now->pools[role].device != target->pools[role].device)
            return error_set(error, "the %s cannot move to another kind of device", role_names[role]);
    for (int32_t rank = 0; rank < SMALLER(now->workers, target->workers); rank++)
        if (placement_device(now, rank) != placement_device(target, rank))
            return error_set(error, "rank %d cannot change its kind of device", rank);
    return true;
}

// A rank that is released gives its state straight from its old memory.
static bool must_stow(const Station *station, const Move *move) {
    return move->through_host && station_roles(station)->device && move->next->roles.device;
}

static bool make_room_for_cargo(const Station *station, Move *move, Error *error) {
    if (!must_stow(station, move))
        return true;
    const double gib = 1 << 30;
    MemoryPlan *plan = &move->next->roles.plan;
    plan->total_bytes = LARGER(plan->total_bytes, plan->lasting_bytes + cargo_scratch_bytes(&move->cargo));
    if (plan->total_bytes > move->next->cleared_share)
        return error_set(error, "the move needs %.1f GiB on rank %d's device, which has %.1f GiB",
                         (double)plan->total_bytes / gib, station->world->rank,
                         (double)move->next->cleared_share / gib);
    size_t host_share = host_memory_available() / (size_t)station->world->local_size;
    size_t freed = station_roles(station)->plan.host_bytes; // before the new host block is taken
    size_t needed = move->cargo.bytes + LARGER(plan->host_bytes, freed) - freed;
    return needed <= host_share ||
           error_set(error, "the move needs %.1f GiB of host memory on rank %d, which has %.1f GiB",
                     (double)needed / gib, station->world->rank, (double)host_share / gib);
}

static void abandon(Move *move) {
    cargo_free(&move->cargo);
    tenancy_free(move->next);
}

static bool prepare(Move *move, const Station *station, const Placement *target, Error *error) {
    if (!keeps_devices(&station->tenancy->placement, target, error))
        return false;
    *move = (Move){tenancy_plan(station, target, error)};
    if (!move->next)
        return false;
    move->cargo = cargo_of(station_roles(station));
    // Tests set the variable, since their models always fit.
    bool fits_beside =
        move->next->roles.plan.total_bytes <= move->next->free_share && !getenv("BATON_MOVE_THROUGH_HOST");
    move->through_host = !world_agree(station->world, fits_beside, &(Error){0});
    if (world_agree(station->world, make_room_for_cargo(station, move, error), error))
        return true;
    abandon(move);
    return false;
}

bool move_try(const Station *station, const Placement *target, Error *error) {
    Move move;
    if (!prepare(&move, station, target, error))
        return false;
    abandon(&move);
    return true;
}

static bool take_memory(const Station *station, Move *move, Error *error) {
    if (!move->through_host)
        return tenancy_allocate(station, move->next, error);
    if (must_stow(station, move)) {
        cargo_stow(&move->cargo);
        roles_free(station_roles(station));
    }
    world_agree(station->world, true, error); // ranks that share a device have all freed theirs
    if (!tenancy_allocate(station, move->next, error))
        fatal("%s, after the old memory was given up", error->message);
    return true;
}

// Each role's figure comes from a rank that had a part in it.
static int64_t total_sent(const Station *station, int64_t sent_bytes[ROLE_COUNT]) {
    int64_t total = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &station->tenancy->placement.pools[role];
        if (pool->count > 0)
            world_broadcast(station->world, &sent_bytes[role], sizeof *sent_bytes, pool->ranks[0]);
        total += sent_bytes[role];
    }
    return total;
}

bool move_to(Station *station, const Placement *target, int64_t *sent_bytes, Error *error) {
    Move move;
    if (!prepare(&move, station, target, error))
        return false;
    Roles *old = station_roles(station), *new = &move.next->roles;
    int64_t updates[ROLE_COUNT] = {0}, sent[ROLE_COUNT];
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &old->placement->pools[role];
        if (role_is_trained(role) && pool->count > 0) {
            updates[role] = old->optimizers[role].updates;
            world_broadcast(station->world, &updates[role], sizeof *updates, pool->ranks[0]);
        }
    }
    if (!take_memory(station, &move, error)) {
        abandon(&move);
        return false;
    }
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_trains(new, role))
            optimizer_reset(&new->optimizers[role]);
    TraceSpan span = trace_begin(TRACK_TRANSFER, "state");
    cargo_deliver(&move.cargo, station, old, new, sent);
    int64_t known_bytes = 0; // of the roles that this rank had a part in
    for (Role role = 0; role < ROLE_COUNT; role++)
        known_bytes += sent[role];
    trace_end(span, known_bytes);
    cargo_free(&move.cargo);
    tenancy_free(station->tenancy);
    station->tenancy = move.next;
    tenancy_connect(move.next);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (roles_trains(new, role)) {
            new->optimizers[role].updates = updates[role];
            optimizer_publish(&new->optimizers[role]);
        }
    }
    sync_weights(new);
    *sent_bytes = total_sent(station, sent);
    return true;
}
