// What a rank carries from one placement to the next: its shards of each role's master weights, moments and
// frozen weights.
#pragma once

#include "orchestrator/worker/rank_state.h"

// One set of tensors. Its `data` is on the old device, or else in `on_host`.
typedef struct {
    Shards shards;
    char *on_host; // host memory, laid out as shards_allocate lays it out
    size_t bytes;
    Role lender; // if this is another role, it has the values as its last set, and this one has no bytes
} TensorSet;

typedef struct {
    TensorSet sets[ROLE_COUNT][MAX_STATE_SETS];
    int32_t counts[ROLE_COUNT];
    size_t bytes, largest; // of its sets
} RescaleState;

// Points at the roles' state, without a copy.
RescaleState rescale_state_of(Worker *worker);
// Copies it to host memory, so that the roles can be freed.
void rescale_state_to_host(RescaleState *state);
void rescale_state_free(RescaleState *state);

// The scratch that rescale_state_transfer needs in the new roles' memory, if the state is on the host.
size_t rescale_state_scratch_bytes(const RescaleState *state);
// Fills the state of the new roles by transfer plans. All ranks call it. It gives the bytes that crossed
// between devices, for the roles that this rank has a part in.
void rescale_state_transfer(const RescaleState *state, const RankState *rank_state, const Worker *old,
                            Worker *new, int64_t sent_bytes[ROLE_COUNT]);
