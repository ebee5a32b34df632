#include "tests/support/suite.h"

#include "base/files.h"
#include "base/memory.h"

static char root[] = "/tmp/baton-test-XXXXXX";

int suite_run(const char *name, TCase *tests) {
    REQUIRE(mkdtemp(root));
    Suite *suite = suite_create(name);
    // The limit only ends hangs: no test checks speed.
    tcase_set_timeout(tests, 300);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    Error error;
    REQUIRE(path_remove(root, &error));
    return failed ? EXIT_FAILED : EXIT_DONE;
}

char *suite_folder(void) {
    char *folder = path_join(root, "XXXXXX");
    REQUIRE(mkdtemp(folder));
    return folder;
}

char *suite_write(const char *folder, const char *name, const char *text) {
    char *path = path_join(folder, name);
    Error error;
    ck_assert_msg(file_write_atomic(path, text, strlen(text), &error), "%s", error.message);
    return path;
}
