// What a rank carries from one placement to the next: its part of each role's lasting state.
#pragma once

#include "orchestrator/worker/station.h"

// One set of tensors. Its `data` is on the old device, or else in `stowed`.
typedef struct {
    Shards shards;
    char *stowed; // host memory, laid out as shards_place lays it out
    size_t bytes;
    Role lender; // if this is another role, it has the values as its last parcel, and this one has no bytes
} Parcel;

typedef struct {
    Parcel parcels[ROLE_COUNT][MAX_STATE_SETS];
    int32_t counts[ROLE_COUNT];
    size_t bytes, largest; // of its parcels
} Cargo;

// Points at the roles' state, without a copy.
Cargo cargo_of(Roles *roles);
// Copies it to host memory, so that the roles can be freed.
void cargo_stow(Cargo *cargo);
void cargo_free(Cargo *cargo);

// The scratch that cargo_deliver needs in the new roles' memory, if the cargo is stowed.
size_t cargo_scratch_bytes(const Cargo *cargo);
// Fills the state of the new roles by transfer plans. All ranks call it. It gives the bytes that crossed
// between devices, for the roles that this rank has a part in.
void cargo_deliver(const Cargo *cargo, const Station *station, const Roles *old, Roles *new,
                   int64_t sent_bytes[ROLE_COUNT]);
