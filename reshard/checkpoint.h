// Checkpoints that know no layout. Each is a folder step-N inside `folder`, which all members see.
#pragma once

#include "base/memory.h"
#include "comm/group.h"
#include "model/shards.h"

enum { CHECKPOINT_FORMAT = 1 };

// The order of `sets`, which are fp32 and partitioned over the group.
enum { CHECKPOINT_MASTER, CHECKPOINT_FIRST_MOMENT, CHECKPOINT_SECOND_MOMENT, CHECKPOINT_SETS };

typedef struct {
    char *folder; // its own
    int64_t step;
    json_t *state;                       // the object that it was saved with
    uint64_t checksums[CHECKPOINT_SETS]; // shards_hash, summed over members
} Checkpoint;

typedef VECTOR(Checkpoint) CheckpointList;

// Collective, with the same result on all members; only member 0's `state` is read, and NULL is an
// empty one. Once the new checkpoint is whole and synced, it and the `keep` - 1 before it are kept;
// 0 keeps all. `scratch` is device memory.
bool checkpoint_save(const char *folder, int64_t step, int32_t keep, const json_t *state,
                     Shards *sets[CHECKPOINT_SETS], Group *group, Tally *scratch, Error *error);

// The committed checkpoints, newest first; a missing folder has none. One with a damaged manifest is
// left out with a warning. One of a newer format is an error.
bool checkpoint_list(CheckpointList *list, const char *folder, Error *error);
void checkpoint_list_free(CheckpointList *list);

// Collective, with the same result on all members. An error names the damaged file, and leaves the
// sets holding anything.
bool checkpoint_load(const Checkpoint *checkpoint, Shards *sets[CHECKPOINT_SETS], Group *group,
                     Tally *scratch, Error *error);
