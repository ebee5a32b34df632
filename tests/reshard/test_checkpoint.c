#include "base/files.h"
#include "model/architecture.h"
#include "tests/reshard/saves.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static const StoredCheckpoint first = {STORE "/step-1", 1};
static char *format_1;
static bool is_busy;

// As NFS answers for a file that is open.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
int remove(const char *path) {
    errno = EBUSY;
    if (is_busy && strcmp(basename(path), "master.safetensors") == 0)
        return -1;
    return unlinkat(AT_FDCWD, path, folder_exists(path) ? AT_REMOVEDIR : 0);
}

static void save(int64_t step, int32_t keep, Mesh mesh) {
    Error error;
    ck_assert_msg(save_step(step, keep, mesh, &error), "%s", error.message);
}

static void assert_steps(const char *expected, Mesh mesh) {
    char *steps = whole_steps(mesh);
    ck_assert_str_eq(steps, expected);
    free(steps);
}

// At TP 4 two shards hold each KV head.
static const Mesh layouts[] = {
    {.tp = 1, .dp = 1, .partitioned = true}, {.tp = 1, .dp = 2, .partitioned = true},
    {.tp = 1, .dp = 3, .partitioned = true}, {.tp = 1, .dp = 4, .partitioned = true},
    {.tp = 2, .dp = 2, .partitioned = true}, {.tp = 4, .dp = 1, .partitioned = true},
    {.tp = 2, .dp = 3, .partitioned = true}, {.tp = 4, .dp = 2, .partitioned = true}};

START_TEST(any_layout_loads_what_another_saved) {
    save(1, 1, layouts[_i]);
    for (size_t i = 0; i < LENGTH(layouts); i++)
        assert_steps("1", layouts[i]);
}
END_TEST

START_TEST(the_newest_are_kept_and_listed_first) {
    assert_steps("", replicas(1));
    for (int64_t step = 8; step <= 10; step++)
        save(step, 3, replicas(2));
    assert_steps("10 9 8", replicas(1));
    ck_assert(rename(STORE "/step-8", STORE "/step-8.best") == 0);
    save(11, 2, replicas(2));
    save(11, 2, replicas(3));
    assert_steps("11 10", replicas(1));
    save(5, 1, replicas(1)); // later steps never push out the one just saved
    assert_steps("11 10 5", replicas(1));
    ck_assert(folder_exists(STORE "/step-8.best"));
}
END_TEST

START_TEST(those_set_aside_stay_and_count_no_more) {
    save(1, 2, replicas(1));
    save(2, 2, replicas(1));
    ck_assert(checkpoint_store_begin(STORE, 3, &(Error){0}) &&
              checkpoint_store_set_aside(STORE, 1, &(Error){0}));
    ck_assert(!folder_exists(STORE "/step-3.partial"));
    save(3, 2, replicas(1));
    assert_steps("3 1", replicas(1));
    ck_assert(file_exists(STORE "/step-2.damaged/master.safetensors"));
}
END_TEST

START_TEST(a_leftover_that_will_not_go_holds_up_no_save) {
    save(1, 1, replicas(1));
    is_busy = true;
    save(2, 1, replicas(2));
    ck_assert(folder_exists(STORE "/step-1.partial") && checkpoint_store_set_aside(STORE, 2, &(Error){0}));
    save(3, 1, replicas(2));
    assert_steps("3", replicas(1));
    is_busy = false;
    save(4, 1, replicas(1));
    ck_assert(!folder_exists(STORE "/step-1.partial") && !folder_exists(STORE "/step-2.partial"));
}
END_TEST

START_TEST(a_damaged_file_is_named_to_all_members) {
    const char *path =
        _i / 3 ? STORE "/step-1/adapters.master.safetensors" : STORE "/step-1/first_moment.safetensors";
    const char *const causes[] = {"checksum", "cut off", "cannot open"};
    save(1, 1, replicas(3));
    DiskFile file;
    Error error;
    ck_assert(disk_open(&file, path, O_WRONLY, &error));
    int64_t size = lseek(file.descriptor, 0, SEEK_END);
    ck_assert(_i % 3 == 0   ? disk_write(&file, "oops", 4, size - 50, &error)
              : _i % 3 == 1 ? truncate(path, size - 1) == 0
                            : path_remove(path, &error));
    disk_close(&file);
    ck_assert(!load_step(&first, replicas(2), &error));
    assert_contains(error.message, path);
    assert_contains(error.message, causes[_i % 3]);
}
END_TEST

START_TEST(no_flipped_bit_of_a_manifest_changes_what_is_read) {
    save(1, 1, replicas(1));
    Manifest whole, read;
    Buffer text = {0};
    DiskFile file;
    Error error;
    ck_assert(checkpoint_store_read(&whole, &first, &error) == MANIFEST_WHOLE);
    ck_assert(file_read(STORE "/step-1/manifest.json", &text, &error));
    ck_assert(disk_open(&file, STORE "/step-1/manifest.json", O_WRONLY, &error));
    for (size_t at = 0; at < text.size; at++) {
        ck_assert(disk_write(&file, &(char){(char)(text.data[at] ^ 1)}, 1, (int64_t)at, &error));
        if (checkpoint_store_read(&read, &first, &error) != MANIFEST_WHOLE)
            assert_contains(error.message, "step-1/manifest.json");
        else // the last digit of a real number may not matter
            ck_assert(json_equal(read.state, whole.state) && json_equal(read.inputs, whole.inputs) &&
                      memcmp(read.parts.items, whole.parts.items, 2 * sizeof(PartRecord)) == 0);
        manifest_free(&read);
        ck_assert(disk_write(&file, &text.data[at], 1, (int64_t)at, &error));
    }
    disk_close(&file);
    buffer_free(&text);
    manifest_free(&whole);
}
END_TEST

START_TEST(a_newer_format_and_another_steps_name_are_refused) {
    save(1, 1, replicas(1));
    Manifest manifest;
    Error error;
    ck_assert(checkpoint_store_read(&manifest, &(StoredCheckpoint){first.folder, 2}, &error) ==
              MANIFEST_DAMAGED);
    assert_contains(error.message, "it is of step 1");
    free(suite_write(first.folder, MANIFEST_FILE, "{\"format\": 99}"));
    ck_assert(checkpoint_store_read(&manifest, &first, &error) == MANIFEST_TOO_NEW);
    assert_contains(error.message, "step-1/manifest.json: it has format 99");
}
END_TEST

START_TEST(format_1_opens) {
    Manifest manifest;
    Error error;
    ck_assert_msg(manifest_read(&manifest, format_1, &error) == MANIFEST_WHOLE, "%s", error.message);
    ParamTable table = param_table_create(&(ModelConfig){.layers = 1,
                                                         .hidden = 8,
                                                         .ffn = 16,
                                                         .vocab = 12,
                                                         .heads = 2,
                                                         .kv_heads = 1,
                                                         .head_dim = 4,
                                                         .tied = true});
    Shards sets[CHECKPOINT_SETS];
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        sets[set] = host_shards_create(&table, replicas(1), 0, DTYPE_F32);
    TrainedPart part = {
        PART_POLICY, {&sets[0], &sets[1], &sets[2]}, &(int64_t){0}, group_alone(), &(TensorStats){0}};
    ck_assert_msg(part_load(&part, format_1, parts_find(&manifest.parts, PART_POLICY), &error), "%s",
                  error.message);
    ck_assert(manifest.step == 2 && *part.updates == 2 && json_object_size(manifest.inputs) == 2);
    ck_assert_uint_eq(shards_hash(&sets[CHECKPOINT_MASTER], part.stats), 0x32366b1105326552);
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        host_shards_free(&sets[set]);
    param_table_free(&table);
    manifest_free(&manifest);
}
END_TEST

START_TEST(a_copy_equals_the_master_weights) {
    const int64_t file_bytes[] = {1 << 20, 5000, 100};
    save(1, 1, replicas(2));
    Manifest manifest;
    Error error;
    ck_assert(checkpoint_store_read(&manifest, &first, &error) == MANIFEST_WHOLE);
    PartRecord *record = parts_find(&manifest.parts, PART_POLICY);
    TensorSet copy = {".", "copy", &policy_table, DTYPE_BF16, file_bytes[_i]};
    bool is_damaged;
    ck_assert_msg(part_copy_master(first.folder, record, &copy, &is_damaged, &error), "%s", error.message);
    TensorFiles files;
    Shards read = host_shards_create(&policy_table, replicas(1), 0, DTYPE_F32);
    ck_assert(tensor_files_open(&files, ".", "copy", &policy_table, &error) &&
              tensor_files_read(&files, &read, &error));
    ck_assert(host_shards_hold(&read, 2 * CHECKPOINT_SETS, DTYPE_BF16));
    tensor_files_close(&files);
    host_shards_free(&read);

    record->checksums[CHECKPOINT_MASTER]++;
    copy.stem = "second";
    ck_assert(!part_copy_master(first.folder, record, &copy, &is_damaged, &error) && is_damaged);
    copy.folder = "missing";
    ck_assert(!part_copy_master(first.folder, record, &copy, &is_damaged, &error) && !is_damaged);
    manifest_free(&manifest);
}
END_TEST

int main(void) {
    format_1 = realpath("tests/reshard/format-1/checkpoints/step-2", NULL);
    REQUIRE(format_1);
    TCase *tests = tcase_create("checkpoint");
    tcase_add_checked_fixture(tests, saves_set_up, saves_tear_down);
    tcase_add_loop_test(tests, any_layout_loads_what_another_saved, 0, LENGTH(layouts));
    tcase_add_test(tests, the_newest_are_kept_and_listed_first);
    tcase_add_test(tests, those_set_aside_stay_and_count_no_more);
    tcase_add_test(tests, a_leftover_that_will_not_go_holds_up_no_save);
    tcase_add_loop_test(tests, a_damaged_file_is_named_to_all_members, 0, 6);
    tcase_add_test(tests, no_flipped_bit_of_a_manifest_changes_what_is_read);
    tcase_add_test(tests, a_newer_format_and_another_steps_name_are_refused);
    tcase_add_test(tests, format_1_opens);
    tcase_add_loop_test(tests, a_copy_equals_the_master_weights, 0, 3);
    return suite_run("checkpoint", tests);
}
