// Runs the kernel cases on the device that BATON_TEST_DEVICE names. An argument keeps only the
// cases whose names contain it.
#include "tests/kernels/cases.h"

static void run_case(void (*body)(Device *device)) {
    Device *device = test_device_open();
    restart_random();
    describe("%s", device->name);
    body(device);
    test_device_close(device);
}

#define DEFINE_TEST(name)                                                                                    \
    START_TEST(test_##name) {                                                                                \
        run_case(name);                                                                                      \
    }                                                                                                        \
    END_TEST
EACH_CASE(DEFINE_TEST)

int main(int argc, char **argv) {
    if (!test_device_available())
        return EXIT_SKIPPED;
    TCase *tests = tcase_create("operations");
#define ADD_TEST(name)                                                                                       \
    if (argc < 2 || strstr(#name, argv[1]))                                                                  \
        tcase_add_test(tests, test_##name);
    EACH_CASE(ADD_TEST)
    return suite_run("kernels", tests);
}
