// One member's share of a checkpoint, copied to host memory. Once taken it needs no device, no group and
// nothing of the parts, so another thread may write it while all of those change or go.
#pragma once

#include "reshard/checkpoint/part.h"

// One block, which may serve snapshot after snapshot. All zeros is an empty one.
typedef struct {
    char *base;
    size_t bytes;
} SnapshotMemory;

// The bytes of as many of the parts' sets as fit into `limit`.
size_t snapshot_bytes(const TrainedPart *parts, int32_t count, size_t limit);
// Gives the block this size, which 0 releases. It ends up empty if the host refuses.
void snapshot_memory_resize(SnapshotMemory *memory, size_t bytes);

typedef struct {
    char *stem;
    ParamTable *table;
    Shards shards; // with no device
    bool is_held;  // else its share is written already, and the shards have no data
} SnapshotSet;

typedef struct {
    char *folder;
    PartRecords parts; // with this member's share of each checksum
    VECTOR(SnapshotSet) sets;
} Snapshot;

// Copies the sets that fit into `memory`, and writes the others to `folder` at once. It waits for no other
// member. The snapshot must be freed either way.
bool snapshot_take(Snapshot *snapshot, const char *folder, const TrainedPart *parts, int32_t count,
                   SnapshotMemory memory, OnProgress on_progress, Error *error);
// Writes and syncs this member's share of the sets that were copied.
bool snapshot_write(const Snapshot *snapshot, OnProgress on_progress, Error *error);
// Whether other members hold shares of any set, whose files are then still to be assembled.
bool snapshot_is_shared(const Snapshot *snapshot);
// Once all members have written theirs: assembles the files that fall to this one. It needs no `memory`.
bool snapshot_assemble(const Snapshot *snapshot, OnProgress on_progress, Error *error);
void snapshot_free(Snapshot *snapshot);
