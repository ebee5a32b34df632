#include "reshard/checkpoint/snapshot.h"

#include "model/files/tensor_shares.h"

#include <stdio.h>
#include <sys/mman.h>

static size_t box_bytes(const Shards *set, int32_t param) {
    return (size_t)box_size(shards_box(set, param)) * dtype_size(set->dtype);
}

static size_t set_bytes(const Shards *set) {
    size_t bytes = 0;
    for (int32_t param = 0; param < set->table->count; param++)
        bytes += box_bytes(set, param);
    return ROUND_UP(bytes, sizeof(float)); // so that the next set is aligned
}

size_t snapshot_bytes(const TrainedPart *parts, int32_t count, size_t limit) {
    size_t used = 0;
    for (int32_t i = 0; i < count; i++) {
        for (int set = 0; set < CHECKPOINT_SETS; set++) {
            size_t bytes = set_bytes(parts[i].sets[set]);
            used += bytes <= limit - used ? bytes : 0;
        }
    }
    return used;
}

void snapshot_memory_resize(SnapshotMemory *memory, size_t bytes) {
    if (memory->bytes == bytes)
        return;
    if (memory->base)
        munmap(memory->base, memory->bytes);
    *memory = (SnapshotMemory){0};
    void *base =
        bytes ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (base == MAP_FAILED)
        return;
    madvise(base, bytes, MADV_HUGEPAGE); // only a hint
    *memory = (SnapshotMemory){base, bytes};
}

static ParamTable *clone_table(const ParamTable *table) {
    ParamTable *copy = CLONE(ParamTable, table, 1);
    copy->params = CLONE(Param, table->params, (size_t)table->count);
    copy->block_starts = CLONE(int32_t, table->block_starts, (size_t)table->blocks + 1);
    return copy;
}

static SnapshotSet describe_set(const TrainedPart *part, int set) {
    const Shards *shards = part->sets[set];
    ParamTable *table = clone_table(shards->table);
    return (SnapshotSet){part_stem(part->name, set), table,
                         shards_create(NULL, table, shards->mesh, shards->member, shards->dtype)};
}

static void hold(SnapshotSet *copy, const Shards *set, char *memory) {
    for (int32_t param = 0; param < set->table->count; memory += box_bytes(set, param++)) {
        copy->shards.data[param] = memory;
        set->device->ops->download(set->device, memory, set->data[param], box_bytes(set, param));
    }
    copy->is_held = true;
}

static TensorSet files_of(const Snapshot *snapshot, const SnapshotSet *set, OnProgress on_progress) {
    return (TensorSet){snapshot->folder, set->stem, set->table, DTYPE_F32, TENSOR_FILE_BYTES, on_progress};
}

static bool take_part(Snapshot *snapshot, const TrainedPart *part, SnapshotMemory *room,
                      OnProgress on_progress, Error *error) {
    PartRecord record = {.updates = *part->updates};
    snprintf(record.name, sizeof record.name, "%s", part->name);
    bool ok = true;
    for (int set = 0; ok && set < CHECKPOINT_SETS; set++) {
        const Shards *shards = part->sets[set];
        record.checksums[set] = shards_hash(shards, part->stats);
        SnapshotSet copy = describe_set(part, set);
        size_t bytes = set_bytes(shards);
        if (room->base && bytes <= room->bytes) {
            hold(&copy, shards, room->base);
            *room = (SnapshotMemory){room->base + bytes, room->bytes - bytes};
        } else {
            TensorSet files = files_of(snapshot, &copy, on_progress);
            ok = tensor_share_write(&files, shards, error);
        }
        PUSH(&snapshot->sets, copy);
    }
    PUSH(&snapshot->parts, record);
    return ok;
}

bool snapshot_take(Snapshot *snapshot, const char *folder, const TrainedPart *parts, int32_t count,
                   SnapshotMemory memory, OnProgress on_progress, Error *error) {
    *snapshot = (Snapshot){string_clone(folder)};
    for (int32_t i = 0; i < count; i++)
        if (!take_part(snapshot, &parts[i], &memory, on_progress, error))
            return false;
    return true;
}

bool snapshot_write(const Snapshot *snapshot, OnProgress on_progress, Error *error) {
    for (size_t i = 0; i < snapshot->sets.count; i++) {
        const SnapshotSet *set = &snapshot->sets.items[i];
        TensorSet files = files_of(snapshot, set, on_progress);
        if (set->is_held && !tensor_share_write(&files, &set->shards, error))
            return false;
    }
    return true;
}

bool snapshot_is_shared(const Snapshot *snapshot) {
    bool is_shared = false;
    for (size_t i = 0; i < snapshot->sets.count; i++)
        is_shared |= mesh_members(snapshot->sets.items[i].shards.mesh) > 1;
    return is_shared;
}

bool snapshot_assemble(const Snapshot *snapshot, OnProgress on_progress, Error *error) {
    for (size_t i = 0; i < snapshot->sets.count; i++) {
        const SnapshotSet *set = &snapshot->sets.items[i];
        TensorSet files = files_of(snapshot, set, on_progress);
        Mesh mesh = set->shards.mesh;
        // Each of a part's sets begins at another member, so that sets of few files have different owners.
        int32_t members = mesh_members(mesh), turn = (int32_t)(i % CHECKPOINT_SETS);
        FileOwner owner = {(set->shards.member + turn) % members, members};
        if (!tensor_shares_assemble(&files, mesh, owner, error))
            return false;
    }
    return true;
}

void snapshot_free(Snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->sets.count; i++) {
        SnapshotSet *set = &snapshot->sets.items[i];
        shards_free(&set->shards);
        param_table_free(set->table);
        free(set->table);
        free(set->stem);
    }
    free(snapshot->sets.items);
    free(snapshot->parts.items);
    free(snapshot->folder);
    *snapshot = (Snapshot){0};
}
