#include "base/files.h"
#include "model/files/disk.h"
#include "reshard/checkpoint.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static ParamTable table;

// Each test works in a folder of its own, and saves to this one inside it.
static const char FOLDER[] = "checkpoints";

static void set_up(void) {
    table = param_table_create(&(ModelConfig){.layers = 2,
                                              .hidden = 10,
                                              .ffn = 24,
                                              .vocab = 257,
                                              .heads = 4,
                                              .kv_heads = 2,
                                              .head_dim = 2,
                                              .qk_norm = true,
                                              .tied = true});
    char *folder = suite_folder();
    ck_assert(chdir(folder) == 0);
    free(folder);
}

static void tear_down(void) {
    param_table_free(&table);
}

// A save, or the load of `checkpoint`. The values depend on the step and the set.
typedef struct {
    int64_t step;
    int32_t keep;
    const Checkpoint *checkpoint;
    _Atomic int32_t failures, mismatches;
    Error last_members_error;
} Action;

static void act_as_member(Group *group, void *context) {
    Action *action = context;
    uint64_t key = (uint64_t)action->step * CHECKPOINT_SETS;
    Shards shards[CHECKPOINT_SETS], *sets[CHECKPOINT_SETS];
    for (int set = 0; set < CHECKPOINT_SETS; set++) {
        shards[set] = host_shards_create(&table, (Layout){1, group->size, true}, group->member, DTYPE_F32);
        sets[set] = &shards[set];
        if (!action->checkpoint)
            host_shards_fill(sets[set], key + set);
    }
    Tally tally;
    Error error = {0};
    json_t *state = json_pack("{s:I, s:f}", "prompts", (json_int_t)action->step * 32, "kl", 0.1 + 0.2);
    bool ok = action->checkpoint
                  ? checkpoint_load(action->checkpoint, sets, group, &tally, &error)
                  : checkpoint_save(FOLDER, action->step, action->keep, state, sets, group, &tally, &error);
    json_decref(state);
    action->failures += !ok;
    if (group->member == group->size - 1)
        action->last_members_error = error;
    for (int set = 0; set < CHECKPOINT_SETS; set++) {
        action->mismatches += ok && !host_shards_hold(sets[set], key + set, DTYPE_F32);
        host_shards_free(sets[set]);
    }
}

static bool act(Action *action, int32_t members) {
    thread_group_run(members, act_as_member, action);
    ck_assert(action->mismatches == 0 && (action->failures == 0 || action->failures == members));
    return action->failures == 0;
}

static void save(int64_t step, int32_t keep, int32_t members) {
    Action action = {step, keep};
    ck_assert_msg(act(&action, members), "%s", action.last_members_error.message);
}

static CheckpointList listed(void) {
    CheckpointList list;
    Error error;
    ck_assert_msg(checkpoint_list(&list, FOLDER, &error), "%s", error.message);
    return list;
}

// Exactly these steps are listed, and each loads.
static void assert_steps(const char *steps, int32_t members) {
    CheckpointList list = listed();
    Buffer found = {0};
    for (size_t i = 0; i < list.count; i++) {
        const Checkpoint *checkpoint = &list.items[i];
        buffer_format(&found, "%s%d", i ? " " : "", (int)checkpoint->step);
        ck_assert_int_eq(json_integer_value(json_object_get(checkpoint->state, "prompts")),
                         checkpoint->step * 32);
        ck_assert(json_real_value(json_object_get(checkpoint->state, "kl")) == 0.1 + 0.2);
        Action action = {checkpoint->step, .checkpoint = checkpoint};
        ck_assert_msg(act(&action, members), "%s", action.last_members_error.message);
    }
    ck_assert_str_eq(buffer_text(&found), steps);
    buffer_free(&found);
    checkpoint_list_free(&list);
}

START_TEST(any_number_of_members_loads_what_another_saved) {
    save(1, 1, _i);
    for (int32_t members = 1; members <= 5; members++)
        assert_steps("1", members);
}
END_TEST

START_TEST(the_newest_are_kept_and_listed_first) {
    assert_steps("", 1);
    save(8, 0, 1);
    save(9, 0, 2);
    save(10, 0, 2);
    assert_steps("10 9 8", 1);
    save(11, 2, 2);
    save(11, 2, 3);
    assert_steps("11 10", 1);
    save(5, 1, 1); // later steps never push out the one just saved
    assert_steps("11 10 5", 1);
}
END_TEST

static void limit_file_size(rlim_t bytes) {
    struct rlimit limit;
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    limit.rlim_cur = SMALLER(bytes, limit.rlim_max);
    ck_assert(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

START_TEST(a_save_that_cannot_write_loses_nothing) {
    save(1, 1, 3);
    signal(SIGXFSZ, SIG_IGN);
    limit_file_size(10000);
    Action action = {2, 1};
    bool ok = act(&action, 3);
    limit_file_size(RLIM_INFINITY);
    ck_assert(!ok && !folder_exists("checkpoints/step-2.partial"));
    assert_contains(action.last_members_error.message, "master.safetensors: cannot write");
    assert_steps("1", 2);
}
END_TEST

static void die(int signal_number) {
    (void)signal_number;
    raise(SIGKILL);
}

START_TEST(a_killed_save_loses_nothing_and_is_cleaned_up) {
    save(1, 1, 2);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, die);
        limit_file_size(10000);
        thread_group_run(2, act_as_member, &(Action){2, 1});
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    ck_assert(folder_exists("checkpoints/step-2.partial"));
    assert_steps("1", 1);
    Error error;
    ck_assert(folder_create("checkpoints/step-1.best", &error));
    save(3, 1, 2);
    ck_assert(!folder_exists("checkpoints/step-2.partial") && folder_exists("checkpoints/step-1.best"));
    assert_steps("3", 1);
}
END_TEST

START_TEST(one_set_aside_counts_until_its_successor_arrives) {
    save(4, 1, 1);
    ck_assert(rename("checkpoints/step-4", "checkpoints/step-4.replaced") == 0);
    assert_steps("4", 1);
    save(4, 1, 1);
    ck_assert(!folder_exists("checkpoints/step-4.replaced"));
    assert_steps("4", 1);
}
END_TEST

START_TEST(a_damaged_file_is_named_to_all_members) {
    const char *path = "checkpoints/step-1/first_moment.safetensors";
    const char *const causes[] = {"checksum", "cut off", "cannot open"};
    save(1, 1, 3);
    DiskFile file;
    Error error;
    ck_assert(disk_open(&file, path, O_WRONLY, &error));
    int64_t size = lseek(file.descriptor, 0, SEEK_END);
    ck_assert(_i == 0   ? disk_write(&file, "oops", 4, size / 2, &error)
              : _i == 1 ? disk_resize(&file, size - 1, &error)
                        : path_remove(path, &error));
    disk_close(&file);
    CheckpointList list = listed();
    Action action = {1, .checkpoint = &list.items[0]};
    ck_assert(!act(&action, 2));
    assert_contains(action.last_members_error.message, path);
    assert_contains(action.last_members_error.message, causes[_i]);
    checkpoint_list_free(&list);
}
END_TEST

START_TEST(a_damaged_manifest_is_passed_over_and_a_newer_format_refused) {
    save(1, 0, 1);
    save(2, 0, 1);
    free(suite_write("checkpoints/step-2", "manifest.json", "{\"format\": 1, "));
    assert_steps("1", 1);
    free(suite_write("checkpoints/step-2", "manifest.json", "{\"format\": 1}"));
    assert_steps("1", 1);
    free(suite_write("checkpoints/step-2", "manifest.json", "{\"format\": 2}"));
    CheckpointList list;
    Error error;
    ck_assert(!checkpoint_list(&list, FOLDER, &error));
    assert_contains(error.message, "step-2/manifest.json: it has format 2");
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("checkpoint");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, any_number_of_members_loads_what_another_saved, 1, 5);
    tcase_add_test(tests, the_newest_are_kept_and_listed_first);
    tcase_add_test(tests, a_save_that_cannot_write_loses_nothing);
    tcase_add_test(tests, a_killed_save_loses_nothing_and_is_cleaned_up);
    tcase_add_test(tests, one_set_aside_counts_until_its_successor_arrives);
    tcase_add_loop_test(tests, a_damaged_file_is_named_to_all_members, 0, 3);
    tcase_add_test(tests, a_damaged_manifest_is_passed_over_and_a_newer_format_refused);
    return suite_run("checkpoint", tests);
}
