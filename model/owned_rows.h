// As in ZeRO, each replica owns some rows of every tensor of its shard.
#pragma once

#include "comm/relays.h"
#include "model/shards.h"

// Where the rows that `replica` owns lie in a tensor of `whole`, and their size. If `whole` is partitioned,
// it has only this member's own.
Transfer owned_rows(const Shards *whole, int32_t param, int32_t replica);
// Those of a run of owners, as a transfer with their relay.
Transfer relayed_rows(const Shards *whole, int32_t param, RelayRun run);

// Starts to fill a block of `whole` from the owners of its rows. All replicas call it, and then the group's
// `finish`.
void all_gather_block(const Shards *whole, const Relays *replicas, int32_t block);
