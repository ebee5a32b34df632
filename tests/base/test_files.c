#include "base/files.h"
#include "base/memory.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static Error error;

static void enter_fresh_folder(void) {
    char *folder = suite_folder();
    ck_assert_int_eq(chdir(folder), 0);
    free(folder);
}

static void assert_holds(const char *path, const void *bytes, size_t size) {
    Buffer found = {0};
    ck_assert(file_read(path, &found, &error));
    ck_assert(found.size == size && memcmp(buffer_text(&found), bytes, size) == 0);
    buffer_free(&found);
}

START_TEST(a_file_comes_back_as_it_was_last_written) {
    static const size_t sizes[] = {200001, 1 << 16, 1, 0};
    static char bytes[200001];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i % 251);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        ck_assert(file_write_atomic("file", bytes, sizes[i], &error));
        assert_holds("file", bytes, sizes[i]);
    }
}
END_TEST

START_TEST(a_failed_write_leaves_the_old_file_and_nothing_else) {
    enum { ROOM = 1 << 16 };
    static const char too_much[2 * ROOM];
    ck_assert(folder_create("run", &error) && file_write_atomic("run/file", "old", 3, &error));
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ROOM, ROOM}), 0);
    ck_assert(!file_write_atomic("run/file", too_much, sizeof too_much, &error));
    assert_contains(error.message, "run/file: cannot write");
    assert_holds("run/file", "old", 3);
    ck_assert(unlink("run/file") == 0 && rmdir("run") == 0);
}
END_TEST

START_TEST(errors_name_the_path) {
    Buffer text = {0};
    ck_assert(!file_read("absent", &text, &error));
    assert_contains(error.message, "absent: cannot open");
    ck_assert(folder_create("folder", &error) && !file_read("folder", &text, &error));
    assert_contains(error.message, "folder: cannot read");
    ck_assert(file_write_atomic("file", "", 0, &error) && !folder_create("file/below", &error));
    assert_contains(error.message, "file/below: cannot create");
    buffer_free(&text);
}
END_TEST

START_TEST(folders_are_made_and_removed_whole_without_following_links) {
    ck_assert(folder_create("a/b/c/", &error) && folder_create("a/b", &error));
    ck_assert(folder_exists("a/b/c") && !file_exists("a/b/c"));
    ck_assert(folder_create("kept", &error) && file_write_atomic("kept/file", "x", 1, &error));
    ck_assert_int_eq(symlink("../../kept", "a/b/link"), 0);
    ck_assert(path_remove("a", &error) && path_remove("a", &error));
    ck_assert(!folder_exists("a") && file_exists("kept/file"));
}
END_TEST

static void assert_path(char *path, const char *expected) {
    ck_assert_str_eq(path, expected);
    free(path);
}

START_TEST(paths_join_and_split) {
    assert_path(path_join("a", "b"), "a/b");
    assert_path(path_join("a/", "b"), "a/b");
    assert_path(path_join(".", "b"), "b");
    assert_path(path_join("a", "/b"), "/b");
    assert_path(path_parent("a/b/"), "a");
    assert_path(path_parent("b"), ".");
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("files");
    tcase_add_checked_fixture(tests, enter_fresh_folder, NULL);
    tcase_add_test(tests, a_file_comes_back_as_it_was_last_written);
    tcase_add_test(tests, a_failed_write_leaves_the_old_file_and_nothing_else);
    tcase_add_test(tests, errors_name_the_path);
    tcase_add_test(tests, folders_are_made_and_removed_whole_without_following_links);
    tcase_add_test(tests, paths_join_and_split);
    return suite_run("files", tests);
}
