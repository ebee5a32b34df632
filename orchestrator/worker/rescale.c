#include "orchestrator/worker/rescale.h"

#include "base/trace.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/worker/state_transfer.h"
#include "orchestrator/worker/sync.h"

// A move that has been planned, and found to fit.
typedef struct {
    Worker *next;
    FreeMemory memory;
    RescaleState state;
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
static bool must_copy_to_host(const RankState *rank_state, const Move *move) {
    return move->through_host && rank_state->worker->device && move->next->device;
}

static bool make_room_for_state(const RankState *rank_state, Move *move, Error *error) {
    if (!must_copy_to_host(rank_state, move))
        return true;
    const double gib = 1 << 30;
    MemoryPlan *plan = &move->next->plan;
    plan->total_bytes =
        LARGER(plan->total_bytes, plan->lasting_bytes + rescale_state_scratch_bytes(&move->state));
    if (plan->total_bytes > move->memory.cleared)
        return error_set(error, "the move needs %.1f GiB on rank %d's device, which has %.1f GiB",
                         (double)plan->total_bytes / gib, rank_state->world->rank,
                         (double)move->memory.cleared / gib);
    size_t host_share = host_memory_available() / (size_t)rank_state->world->local_size;
    size_t freed = rank_state->worker->plan.host_bytes; // before the new host block is taken
    size_t needed = move->state.bytes + LARGER(plan->host_bytes, freed) - freed;
    return needed <= host_share ||
           error_set(error, "the move needs %.1f GiB of host memory on rank %d, which has %.1f GiB",
                     (double)needed / gib, rank_state->world->rank, (double)host_share / gib);
}

static void abandon(Move *move) {
    rescale_state_free(&move->state);
    rank_state_discard(move->next);
}

static bool prepare(Move *move, const RankState *rank_state, const Placement *target, Error *error) {
    if (!keeps_devices(rank_state->worker->placement, target, error))
        return false;
    *move = (Move){0};
    move->next = rank_state_plan(rank_state, target, &move->memory, error);
    if (!move->next)
        return false;
    move->state = rescale_state_of(rank_state->worker);
    // Tests set the variable, since a model that does not fit twice is too large for a test.
    bool fits_beside = move->next->plan.total_bytes <= move->memory.now && !getenv("BATON_MOVE_THROUGH_HOST");
    move->through_host = !world_agree(rank_state->world, fits_beside, &(Error){0});
    if (world_agree(rank_state->world, make_room_for_state(rank_state, move, error), error))
        return true;
    abandon(move);
    return false;
}

bool rescale_check(const RankState *rank_state, const Placement *target, Error *error) {
    Move move;
    if (!prepare(&move, rank_state, target, error))
        return false;
    abandon(&move);
    return true;
}

static bool take_memory(const RankState *rank_state, Move *move, Error *error) {
    if (!move->through_host)
        return rank_state_allocate(rank_state, move->next, error);
    if (must_copy_to_host(rank_state, move)) {
        rescale_state_to_host(&move->state);
        worker_free(rank_state->worker);
    }
    world_agree(rank_state->world, true, error); // ranks that share a device have all freed theirs
    if (!rank_state_allocate(rank_state, move->next, error))
        fatal("%s, after the old memory was given up", error->message);
    return true;
}

// Each role's figure comes from a rank that had a part in it.
static int64_t total_sent(const RankState *rank_state, int64_t sent_bytes[ROLE_COUNT]) {
    int64_t total = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &rank_state->worker->placement->pools[role];
        if (pool->count > 0)
            world_broadcast(rank_state->world, &sent_bytes[role], sizeof *sent_bytes, pool->ranks[0]);
        total += sent_bytes[role];
    }
    return total;
}

bool rescale_to(RankState *rank_state, const Placement *target, int64_t *sent_bytes, Error *error) {
    Move move;
    if (!prepare(&move, rank_state, target, error))
        return false;
    Worker *old = rank_state->worker, *new = move.next;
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
        if (worker_trains(new, role))
            optimizer_reset(&new->optimizers[role]);
    TraceSpan span = trace_begin(TRACK_TRANSFER, "state");
    rescale_state_transfer(&move.state, rank_state, old, new, sent);
    int64_t known_bytes = 0; // of the roles that this rank had a part in
    for (Role role = 0; role < ROLE_COUNT; role++)
        known_bytes += sent[role];
    trace_end(span, known_bytes);
    rescale_state_free(&move.state);
    rank_state_replace(rank_state, new);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (worker_trains(new, role)) {
            new->optimizers[role].updates = updates[role];
            optimizer_all_gather(&new->optimizers[role]);
        }
    }
    sync_weights(new);
    *sent_bytes = total_sent(rank_state, sent);
    return true;
}
