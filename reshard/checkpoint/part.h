// A trained part of a run, such as the policy or a critic, and its way back from a checkpoint.
#pragma once

#include "comm/group.h"
#include "model/files/tensor_files.h"
#include "model/files/tensor_writer.h"
#include "reshard/checkpoint/manifest.h"

// One member's share. Each part has its own table, layout and members.
typedef struct {
    const char *name;
    Shards *sets[CHECKPOINT_SETS]; // partitioned; fp32, but the moments may be byte floats
    int64_t *updates;
    Group *group;       // all members of the layout
    TensorStats *stats; // device memory to work in
} TrainedPart;

// Collective over the part's group, with the same result on all members. An error names the damaged
// file, and leaves the sets holding anything.
bool part_load(const TrainedPart *part, const char *folder, const PartRecord *record, Error *error);

// Writes the master weights of a part in `folder` as `to`, and checks them on the way. It needs no other
// process and no GPU. `*is_damaged` tells a fault of the checkpoint from one of the target.
bool part_copy_master(const char *folder, const PartRecord *record, const TensorSet *to, bool *is_damaged,
                      Error *error);
