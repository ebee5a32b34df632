// Adds the replicas' integer sums at the owners of their rows: first among the replicas of a host, then
// between hosts (comm/relays.h). Each replica sends every row that it does not own once.
#pragma once

#include "model/owned_rows.h"

// Parts of one run of sums that are on their way to the inbox.
typedef struct {
    Accumulation run;
    int32_t parts;
    int64_t stride;
} Arrival;

typedef struct {
    Shards sums;        // int32, of the whole shard; the caller places them
    TensorStats *stats; // [tensors] which count the carries
    Relays relays;
    int32_t *inbox;
    int64_t inbox_room, inbox_used; // a block that needs more goes in several waves
    VECTOR(Transfer) transfers;
    VECTOR(Arrival) arrivals;
} ReduceScatter;

// It takes over `sums`.
ReduceScatter reduce_scatter_allocate(Shards sums, Group *replicas, Arena *arena);
void reduce_scatter_free(ReduceScatter *self);

// All of a tensor's sums, with no terms yet.
Accumulation reduce_scatter_tensor(const ReduceScatter *self, int32_t param);

// All replicas call these two in turn, for each block from the last to -1. `block` starts to travel within
// the host, and block + 1 between hosts, while the caller computes the next.
void reduce_scatter_start(ReduceScatter *self, int32_t block);
// Then this member's rows of block + 1 hold the total, and its other rows nothing of use.
void reduce_scatter_finish(ReduceScatter *self);
