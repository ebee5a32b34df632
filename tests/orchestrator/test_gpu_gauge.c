#include "base/files.h"
#include "orchestrator/rpc/workers.h"
#include "orchestrator/worker/heartbeat.h"
#include "tests/orchestrator/mailbox_link.h"
#include "tests/support/suite.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static GpuGauge *open_gpu(char number) {
    return gpu_gauge_open_uuid((char[16]){number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, (char)0xff});
}

// Returns its count of users.
static const int *load_mock(void) {
    void *mock = dlopen(MOCK_NVML, RTLD_NOW);
    ck_assert_msg(mock, "%s", dlerror());
    return dlsym(mock, "mock_nvml_users");
}

static void assert_described(GpuReading reading, const char *expected) {
    Buffer text = {0};
    gpu_reading_describe(&reading, &text);
    ck_assert_str_eq(buffer_text(&text), expected);
    buffer_free(&text);
}

START_TEST(figures_come_in_watts_joules_and_bytes) {
    const int *users = load_mock();
    GpuGauge *gauge = open_gpu(0);
    GpuReading reading = gpu_gauge_read(gauge);
    ck_assert_str_eq(reading.uuid, "GPU-00010203-0405-0607-0809-0a0b0c0d0eff");
    ck_assert(reading.watts == 92.25 && reading.joules == 5000000000.5 &&
              reading.used_bytes == 60.0 * (1 << 30));
    assert_described(reading, "92 W of 700 W, 60.0 of 80.0 GiB");
    gpu_gauge_close(gauge);
    ck_assert_int_eq(*users, 0);
}
END_TEST

START_TEST(a_figure_that_the_gpu_lacks_is_unknown) {
    load_mock();
    GpuGauge *gauge = open_gpu(1);
    GpuReading reading = gpu_gauge_read(gauge);
    ck_assert(isnan(reading.watts) && isnan(reading.joules));
    assert_described(reading, "power unknown, 60.0 of 80.0 GiB");
    gpu_gauge_close(gauge);
}
END_TEST

START_TEST(there_is_no_gauge_without_the_gpu_or_the_driver) {
    const int *users = load_mock();
    ck_assert(!gpu_gauge_open(&(Device){.kind = DEVICE_CPU}) && !gpu_gauge_open(NULL) && !open_gpu(2));
    setenv("MOCK_NVML_NO_DRIVER", "1", 1);
    ck_assert(!open_gpu(0) && *users == 0);
    unsetenv("MOCK_NVML_NO_DRIVER");
    ck_assert_str_eq(gpu_gauge_read(NULL).uuid, "");
    gpu_gauge_close(NULL);
}
END_TEST

// The host's own NVML, if it has one, knows no such GPU.
START_TEST(there_is_no_gauge_without_the_library) {
    ck_assert(!open_gpu(0));
}
END_TEST

static void watch_a_stuck_worker(void) {
    MailboxLink link;
    mailbox_link_open(&link);
    HeartbeatThread heartbeat;
    heartbeat_start(&heartbeat, &link.link);
    heartbeat_watch(&heartbeat, open_gpu(0));
    Workers workers =
        workers_create(&link.link, &(Job){.timeout = 600}, &(JobSizes){0}, &(Placement){.workers = 1}, 1);
    workers_post(&workers, (Address){PARTY_WORKER, 0}, &(Message){MESSAGE_SYNC}, 1);
    while (workers.workers[0].gpu.watts != 92.25)
        workers_pump(&workers);
    link.skipped_seconds = 601;
    workers_pump(&workers);
}

START_TEST(heartbeats_carry_readings_to_the_watchdogs_message) {
    load_mock();
    char *folder = suite_folder(), *path = path_join(folder, "messages");
    pid_t child = fork();
    if (child == 0) {
        if (freopen(path, "w", stderr) && setvbuf(stderr, NULL, _IONBF, 0) == 0)
            watch_a_stuck_worker();
        _exit(0);
    }
    Buffer messages = {0};
    ck_assert(waitpid(child, NULL, 0) == child && file_read(path, &messages, &(Error){0}));
    assert_contains(buffer_text(&messages), "no progress for 600 s");
    assert_contains(buffer_text(&messages), "rank 0: 92 W of 700 W, 60.0 of 80.0 GiB");
    buffer_free(&messages);
    free(path);
    free(folder);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("gpu_gauge");
    tcase_add_test(tests, there_is_no_gauge_without_the_library);
    tcase_add_test(tests, figures_come_in_watts_joules_and_bytes);
    tcase_add_test(tests, a_figure_that_the_gpu_lacks_is_unknown);
    tcase_add_test(tests, there_is_no_gauge_without_the_gpu_or_the_driver);
    tcase_add_test(tests, heartbeats_carry_readings_to_the_watchdogs_message);
    return suite_run("gpu_gauge", tests);
}
