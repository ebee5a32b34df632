#include "tests/reshard/saves.h"

#include "base/buffer.h"
#include "model/architecture.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"

#include <unistd.h>

enum { PARTS = 2 };

ParamTable policy_table, adapter_table;

void saves_set_up(void) {
    policy_table = param_table_create(&(ModelConfig){.layers = 1,
                                                     .hidden = 10,
                                                     .ffn = 32,
                                                     .vocab = 257,
                                                     .heads = 4,
                                                     .kv_heads = 2,
                                                     .head_dim = 2,
                                                     .qk_norm = true,
                                                     .tied = true});
    // It has no embedding, and fewer rows than some layouts have members.
    static Param adapters[] = {
        {"a", PARAM_SUBLAYERS, .rows = 2, .cols = 10, .unit = 1},
        {"b", PARAM_SUBLAYERS, .rows = 8, .cols = 2, .cut = COLUMN_PARALLEL, .unit = 2, .first = 20}};
    static int32_t block_starts[] = {0, 2};
    adapter_table = (ParamTable){adapters, 2, 1, block_starts, 36};
    char *folder = suite_folder();
    ck_assert(chdir(folder) == 0);
    free(folder);
}

void saves_tear_down(void) {
    param_table_free(&policy_table);
}

typedef struct {
    Shards shards[PARTS][CHECKPOINT_SETS];
    int64_t updates[PARTS];
    TensorStats stats;
    TrainedPart parts[PARTS];
} Member;

static uint64_t key_of(int64_t step, int part, int set) {
    return (uint64_t)((step * PARTS + part) * CHECKPOINT_SETS + set);
}

static void member_open(Member *member, Mesh mesh, int32_t number, Group *group) {
    for (int part = 0; part < PARTS; part++) {
        member->parts[part] = (TrainedPart){part ? "adapters" : PART_POLICY,
                                            .updates = &member->updates[part], group, &member->stats};
        for (int set = 0; set < CHECKPOINT_SETS; set++) {
            member->shards[part][set] =
                host_shards_create(part ? &adapter_table : &policy_table, mesh, number, DTYPE_F32);
            member->parts[part].sets[set] = &member->shards[part][set];
        }
    }
}

static void member_close(Member *member) {
    for (int part = 0; part < PARTS; part++)
        for (int set = 0; set < CHECKPOINT_SETS; set++)
            host_shards_free(&member->shards[part][set]);
}

static bool write_share(Snapshot *snapshot, Manifest *manifest, Mesh mesh, int32_t number, Error *error) {
    Member member;
    member_open(&member, mesh, number, NULL);
    for (int part = 0; part < PARTS; part++) {
        member.updates[part] = manifest->step + part;
        for (int set = 0; set < CHECKPOINT_SETS; set++)
            host_shards_fill(&member.shards[part][set], key_of(manifest->step, part, set));
    }
    SnapshotMemory memory = {0};
    snapshot_memory_resize(&memory, snapshot_bytes(member.parts, PARTS, number % 2 ? 0 : SIZE_MAX));
    char *folder = checkpoint_store_partial(STORE, manifest->step);
    bool ok = snapshot_take(snapshot, folder, member.parts, PARTS, memory, (OnProgress){0}, error);
    member_close(&member);
    ok = ok && snapshot_write(snapshot, (OnProgress){0}, error);
    json_t *report = parts_to_json(&snapshot->parts);
    REQUIRE(parts_add(&manifest->parts, report));
    json_decref(report);
    snapshot_memory_resize(&memory, 0);
    free(folder);
    return ok;
}

static json_t *state_of(int64_t step) {
    return json_pack("{s:I, s:[f, b, n, s]}", "position", (json_int_t)step * 32, "more", 0.1 + 0.2, true,
                     "é");
}

bool save_step(int64_t step, int32_t keep, Mesh mesh, Error *error) {
    Manifest manifest = {step, .inputs = json_pack("{s:s}", "model", "any"), .state = state_of(step)};
    bool ok = checkpoint_store_begin(STORE, step, error);
    int32_t members = mesh_members(mesh);
    Snapshot *snapshots = NEW(Snapshot, members);
    for (int32_t number = members - 1; ok && number >= 0; number--)
        ok = write_share(&snapshots[number], &manifest, mesh, number, error);
    for (int32_t number = 0; number < members; number++) {
        ok = ok && snapshot_assemble(&snapshots[number], (OnProgress){0}, error);
        snapshot_free(&snapshots[number]);
    }
    free(snapshots);
    ok = ok && checkpoint_store_commit(STORE, &manifest, error);
    checkpoint_store_prune(STORE, step, ok ? keep : INT32_MAX, &(Error){0});
    manifest_free(&manifest);
    return ok;
}

typedef struct {
    const StoredCheckpoint *checkpoint;
    Manifest manifest;
    Mesh mesh;
    Error *error;
    _Atomic int32_t failures, mismatches;
} Load;

static void load_share(Group *group, void *context) {
    Load *load = context;
    int64_t step = load->checkpoint->step;
    Member member;
    member_open(&member, load->mesh, group->member, group);
    Error error = {0};
    bool ok = true;
    for (int part = 0; ok && part < PARTS; part++) {
        const PartRecord *record = parts_find(&load->manifest.parts, member.parts[part].name);
        ok = part_load(&member.parts[part], load->checkpoint->folder, record, &error);
        load->mismatches += ok && member.updates[part] != step + part;
        for (int set = 0; ok && set < CHECKPOINT_SETS; set++)
            load->mismatches +=
                !host_shards_hold(&member.shards[part][set], key_of(step, part, set), DTYPE_F32);
    }
    load->failures += !ok;
    if (group->member == group->size - 1)
        *load->error = error;
    member_close(&member);
}

bool load_step(const StoredCheckpoint *checkpoint, Mesh mesh, Error *error) {
    Load load = {checkpoint, .mesh = mesh, error};
    if (checkpoint_store_read(&load.manifest, checkpoint, error) != MANIFEST_WHOLE)
        return false;
    json_t *state = state_of(checkpoint->step);
    ck_assert(json_equal(state, load.manifest.state));
    json_decref(state);
    int32_t members = mesh_members(mesh);
    thread_group_run(members, load_share, &load);
    ck_assert(load.mismatches == 0 && (load.failures == 0 || load.failures == members));
    manifest_free(&load.manifest);
    return load.failures == 0;
}

char *whole_steps(Mesh mesh) {
    StoredCheckpointList list;
    Error error;
    ck_assert_msg(checkpoint_store_list(&list, STORE, &error), "%s", error.message);
    Buffer steps = {0};
    for (size_t i = 0; i < list.count; i++) {
        buffer_format(&steps, "%s%d", i ? " " : "", (int)list.items[i].step);
        ck_assert_msg(load_step(&list.items[i], mesh, &error), "%s", error.message);
    }
    checkpoint_store_list_free(&list);
    return buffer_take(&steps);
}
