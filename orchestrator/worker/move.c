#include "orchestrator/worker/move.h"

#include "base/trace.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/worker/moved_state.h"
#include "orchestrator/worker/sync.h"

// A move that has been planned, and found to fit.
typedef struct {
    Deployment *next;
    MovedState moved_state;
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
static bool must_stow(const RankState *rank_state, const Move *move) {
    return move->through_host && rank_state_roles(rank_state)->device && move->next->roles.device;
}

static bool make_room_for_moved_state(const RankState *rank_state, Move *move, Error *error) {
    if (!must_stow(rank_state, move))
        return true;
    const double gib = 1 << 30;
    MemoryPlan *plan = &move->next->roles.plan;
    plan->total_bytes =
        LARGER(plan->total_bytes, plan->lasting_bytes + moved_state_scratch_bytes(&move->moved_state));
    if (plan->total_bytes > move->next->cleared_share)
        return error_set(error, "the move needs %.1f GiB on rank %d's device, which has %.1f GiB",
                         (double)plan->total_bytes / gib, rank_state->world->rank,
                         (double)move->next->cleared_share / gib);
    size_t host_share = host_memory_available() / (size_t)rank_state->world->local_size;
    size_t freed = rank_state_roles(rank_state)->plan.host_bytes; // before the new host block is taken
    size_t needed = move->moved_state.bytes + LARGER(plan->host_bytes, freed) - freed;
    return needed <= host_share ||
           error_set(error, "the move needs %.1f GiB of host memory on rank %d, which has %.1f GiB",
                     (double)needed / gib, rank_state->world->rank, (double)host_share / gib);
}

static void abandon(Move *move) {
    moved_state_free(&move->moved_state);
    deployment_free(move->next);
}

static bool prepare(Move *move, const RankState *rank_state, const Placement *target, Error *error) {
    if (!keeps_devices(&rank_state->deployment->placement, target, error))
        return false;
    *move = (Move){deployment_plan(rank_state, target, error)};
    if (!move->next)
        return false;
    move->moved_state = moved_state_of(rank_state_roles(rank_state));
    // Tests set the variable, since their models always fit.
    bool fits_beside =
        move->next->roles.plan.total_bytes <= move->next->free_share && !getenv("BATON_MOVE_THROUGH_HOST");
    move->through_host = !world_agree(rank_state->world, fits_beside, &(Error){0});
    if (world_agree(rank_state->world, make_room_for_moved_state(rank_state, move, error), error))
        return true;
    abandon(move);
    return false;
}

bool move_try(const RankState *rank_state, const Placement *target, Error *error) {
    Move move;
    if (!prepare(&move, rank_state, target, error))
        return false;
    abandon(&move);
    return true;
}

static bool take_memory(const RankState *rank_state, Move *move, Error *error) {
    if (!move->through_host)
        return deployment_allocate(rank_state, move->next, error);
    if (must_stow(rank_state, move)) {
        moved_state_stow(&move->moved_state);
        roles_free(rank_state_roles(rank_state));
    }
    world_agree(rank_state->world, true, error); // ranks that share a device have all freed theirs
    if (!deployment_allocate(rank_state, move->next, error))
        fatal("%s, after the old memory was given up", error->message);
    return true;
}

// Each role's figure comes from a rank that had a part in it.
static int64_t total_sent(const RankState *rank_state, int64_t sent_bytes[ROLE_COUNT]) {
    int64_t total = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &rank_state->deployment->placement.pools[role];
        if (pool->count > 0)
            world_broadcast(rank_state->world, &sent_bytes[role], sizeof *sent_bytes, pool->ranks[0]);
        total += sent_bytes[role];
    }
    return total;
}

bool move_to(RankState *rank_state, const Placement *target, int64_t *sent_bytes, Error *error) {
    Move move;
    if (!prepare(&move, rank_state, target, error))
        return false;
    Roles *old = rank_state_roles(rank_state), *new = &move.next->roles;
    int64_t updates[ROLE_COUNT] = {0}, sent[ROLE_COUNT];
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &old->placement->pools[role];
        if (role_is_trained(role) && pool->count > 0) {
            updates[role] = old->optimizers[role].updates;
            world_broadcast(rank_state->world, &updates[role], sizeof *updates, pool->ranks[0]);
        }
    }
    if (!take_memory(rank_state, &move, error)) {
        abandon(&move);
        return false;
    }
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles_trains(new, role))
            optimizer_reset(&new->optimizers[role]);
    TraceSpan span = trace_begin(TRACK_TRANSFER, "state");
    moved_state_deliver(&move.moved_state, rank_state, old, new, sent);
    int64_t known_bytes = 0; // of the roles that this rank had a part in
    for (Role role = 0; role < ROLE_COUNT; role++)
        known_bytes += sent[role];
    trace_end(span, known_bytes);
    moved_state_free(&move.moved_state);
    deployment_free(rank_state->deployment);
    rank_state->deployment = move.next;
    deployment_connect(move.next);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (roles_trains(new, role)) {
            new->optimizers[role].updates = updates[role];
            optimizer_publish(&new->optimizers[role]);
        }
    }
    sync_weights(new);
    *sent_bytes = total_sent(rank_state, sent);
    return true;
}
