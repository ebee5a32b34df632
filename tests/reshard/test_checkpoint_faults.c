// A kill or a full disk at each stage of a save. This program defines the calls that change the disk.
#include "base/files.h"
#include "tests/reshard/saves.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum { FAULT_KILL, FAULT_FULL_ONCE, FAULT_FULL_FOR_GOOD, FAULT_KINDS } Fault;

static Fault fault;
static int calls, faulty_call = -1;
static bool can_exchange = true;
static Buffer *trace; // a letter for each call: write, sync, Sync of a folder, move, delete or other

static bool fails(char letter) {
    if (trace)
        buffer_append(trace, &letter, 1);
    // Of a file's many writes, the second stands for all: it leaves the file half done.
    static int writes_in_a_row;
    writes_in_a_row = letter == 'w' ? writes_in_a_row + 1 : 0;
    if (faulty_call < 0 || (letter == 'w' && writes_in_a_row != 2) || calls++ < faulty_call)
        return false;
    if (fault == FAULT_KILL)
        raise(SIGKILL);
    errno = ENOSPC;
    return letter != 'd' && (fault == FAULT_FULL_FOR_GOOD || calls == faulty_call + 1);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
    return fails('w') ? -1 : syscall(SYS_pwrite64, file, bytes, size, offset);
}

// No power is cut here, so nothing needs to reach the disk.
int fsync(int file) {
    struct stat status;
    return fstat(file, &status) != 0 || fails(S_ISDIR(status.st_mode) ? 'S' : 's') ? -1 : 0;
}

int mkdir(const char *path, mode_t mode) {
    return fails('o') ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    errno = EINVAL;
    return (flags && !can_exchange) || fails('m')
               ? -1
               : (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int remove(const char *path) {
    return fails('d') ? -1 : unlinkat(AT_FDCWD, path, folder_exists(path) ? AT_REMOVEDIR : 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

typedef enum { SAVED_UNHARMED, SAVED, FAILED, KILLED } Outcome;

static Outcome save_with_fault_at(int call, int64_t step) {
    pid_t child = fork();
    if (child == 0) {
        Error error;
        faulty_call = call;
        bool ok = save_step(step, 1, replicas(2), &error);
        REQUIRE(ok || strstr(error.message, "No space left on device"));
        _exit(!ok ? FAILED : calls > call ? SAVED : SAVED_UNHARMED);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && (WIFEXITED(status) || WTERMSIG(status) == SIGKILL));
    return WIFEXITED(status) ? (Outcome)WEXITSTATUS(status) : KILLED;
}

static void check_whole(Outcome outcome, int64_t step) {
    char *steps = whole_steps(replicas(1));
    ck_assert_msg(steps[0], "no checkpoint is left");
    if (outcome == FAILED)
        assert_contains(steps, "1");
    if (outcome == SAVED || outcome == SAVED_UNHARMED)
        ck_assert_int_eq(steps[0] - '0', step);
    free(steps);
}

static void check_next_save_tidies_up(void) {
    Error error;
    ck_assert_msg(save_step(3, 1, replicas(1), &error), "%s", error.message);
    ck_assert(path_remove(STORE "/step-3", &error) && rmdir(STORE) == 0);
}

// The save is of the next step, or of the same step again, with and without an exchange of folders.
START_TEST(with_keep_1_a_whole_checkpoint_always_remains) {
    fault = (Fault)(_i % FAULT_KINDS);
    int64_t step = _i / FAULT_KINDS == 0 ? 2 : 1;
    can_exchange = _i / FAULT_KINDS != 2;
    int call = 0;
    for (Outcome outcome = KILLED; outcome != SAVED_UNHARMED; call++) {
        ck_assert(save_step(1, 1, replicas(1), &(Error){0}));
        outcome = save_with_fault_at(call, step);
        check_whole(outcome, step);
        check_next_save_tidies_up();
    }
    ck_assert_int_gt(call, 40);
}
END_TEST

START_TEST(all_is_synced_before_the_commit_and_that_before_any_removal) {
    ck_assert(save_step(1, 1, replicas(1), &(Error){0}));
    Buffer letters = {0};
    trace = &letters;
    bool ok = save_step(2, 1, replicas(2), &(Error){0});
    trace = NULL;
    ck_assert(ok);
    int synced_files = 0;
    for (const char *at = buffer_text(&letters); (at = strstr(at, "ws")); at++)
        synced_files++;
    ck_assert_int_eq(synced_files, (2 + 1) * 2 * CHECKPOINT_SETS); // two pieces and a file for each set
    // The last file and its pieces; the manifest; the folder and its commit; the old one's new name, and its
    // end.
    ck_assert_str_eq(strrchr(buffer_text(&letters), 'w'), "wsdd"
                                                          "smS"
                                                          "SmS"
                                                          "mSdddddddd");
    buffer_free(&letters);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("checkpoint_faults");
    tcase_add_checked_fixture(tests, saves_set_up, saves_tear_down);
    tcase_add_loop_test(tests, with_keep_1_a_whole_checkpoint_always_remains, 0, 3 * FAULT_KINDS);
    tcase_add_test(tests, all_is_synced_before_the_commit_and_that_before_any_removal);
    return suite_run("checkpoint_faults", tests);
}
