// Carries out a transfer plan.
#pragma once

#include "comm/group.h"
#include "model/shards.h"
#include "reshard/plan.h"

// The device memory that reshard needs for its buckets.
size_t reshard_scratch_bytes(size_t bucket_bytes);

// All members of the group call it: the plan's devices are the group's members. `from` or `to` is NULL
// on a member that is not in that layout. A box that `from` and `to` keep at the same address is left
// alone. With `verify`, a checksum of what was sent and of what arrived must agree, or the job ends.
// Returns the bytes that this member copied within its device.
int64_t reshard(const TransferPlan *plan, const Shards *from, const Shards *to, Device *device, Group *group,
                void *scratch, bool verify);
