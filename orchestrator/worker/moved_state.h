// What a rank carries from one placement to the next: its part of each role's lasting state.
#pragma once

#include "orchestrator/worker/rank_state.h"

// One set of tensors. Its `data` is on the old device, or else in `stowed`.
typedef struct {
    Shards shards;
    char *stowed; // host memory, laid out as shards_allocate lays it out
    size_t bytes;
    Role lender; // if this is another role, it has the values as its last parcel, and this one has no bytes
} Parcel;

typedef struct {
    Parcel parcels[ROLE_COUNT][MAX_STATE_SETS];
    int32_t counts[ROLE_COUNT];
    size_t bytes, largest; // of its parcels
} MovedState;

// Points at the roles' state, without a copy.
MovedState moved_state_of(Roles *roles);
// Copies it to host memory, so that the roles can be freed.
void moved_state_stow(MovedState *moved_state);
void moved_state_free(MovedState *moved_state);

// The scratch that moved_state_deliver needs in the new roles' memory, if the moved state is stowed.
size_t moved_state_scratch_bytes(const MovedState *moved_state);
// Fills the state of the new roles by transfer plans. All ranks call it. It gives the bytes that crossed
// between devices, for the roles that this rank has a part in.
void moved_state_deliver(const MovedState *moved_state, const RankState *rank_state, const Roles *old,
                         Roles *new, int64_t sent_bytes[ROLE_COUNT]);
