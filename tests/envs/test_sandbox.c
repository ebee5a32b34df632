// Each program here is bounded, and aims only at what the test made, so a broken sandbox harms nothing.
// Where a program can, it also runs without isolation, to show that it is the sandbox that stops it.
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "envs/sandbox/sandbox.h"
#include "tests/support/suite.h"

#include <arpa/inet.h>
#include <glob.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSTEM_PYTHON "/usr/bin/python3"

static SandboxSpec spec = {.cpu_seconds = 60, .memory_mb = 128, .processes = 4, .output_kb = 16};
static double seconds = 120;

// Takes the source over, and checks how the program ends and something that it prints.
static void expect(Isolation isolation, char *source, ProgramEnd ending, const char *printed) {
    spec.isolation = isolation;
    Error error;
    Sandbox *sandbox = sandbox_open(&spec, &error);
    ck_assert_msg(sandbox, "%s", error.message);
    Program program = {PROGRAM_SCRIPT, span_of(source, strlen(source)), .deadline = clock_now() + seconds};
    Execution run;
    ck_assert_msg(sandbox_run(sandbox, &program, &run, &error), "%s", error.message);
    ck_assert_uint_le(run.output.size, (size_t)spec.output_kb << 10);
    buffer_append_text(&run.output, buffer_text(&run.errors));
    ck_assert_msg(run.ending == ending && strstr(run.output.data, printed), "ending %d: %.1000s", run.ending,
                  run.output.data);
    execution_free(&run);
    sandbox_close(sandbox);
    free(source);
}

static void expect_confined(const char *source, ProgramEnd ending, const char *printed) {
    expect(ISOLATION_BUBBLEWRAP, string_clone(source), ending, printed);
}

START_TEST(an_endless_loop_runs_out_of_cpu_time) {
    spec.cpu_seconds = 1;
    expect_confined("import time\nwhile time.process_time() < 20: pass", ENDED_OUT_OF_TIME, "");
}

START_TEST(a_sleeper_runs_out_of_clock_time) {
    seconds = 0.3;
    expect((Isolation)_i, string_clone("import os, time\nos.close(1)\nos.close(2)\ntime.sleep(60)"),
           ENDED_OUT_OF_TIME, "");
}

START_TEST(a_memory_hog_gets_no_memory) {
    expect((Isolation)_i, string_clone("hoard = [bytes(1 << 20) for _ in range(300)]"), ENDED_BADLY,
           "MemoryError");
}

START_TEST(files_cannot_stand_in_for_memory) {
    expect_confined("for i in range(40): open(str(i), 'wb', 0).write(bytes(1 << 20))", ENDED_BADLY,
                    "No space left");
    expect_confined("import os\nos.memfd_create('hoard')", ENDED_BADLY, "PermissionError");
}

START_TEST(a_flood_of_output_ends_the_program) {
    expect((Isolation)_i, string_clone("for _ in range(10000): print('x' * 1000)"), ENDED_TOO_MUCH_OUTPUT,
           "xxx");
}

// The name is unique to this test, and a zombie, which runs no more, has no command line.
static bool is_running(const char *name) {
    bool found = false;
    glob_t lines;
    REQUIRE(glob("/proc/[0-9]*/cmdline", 0, NULL, &lines) == 0);
    for (size_t i = 0; i < lines.gl_pathc; i++) {
        Buffer line = {0};
        Error ignored;
        found |= file_read(lines.gl_pathv[i], &line, &ignored) && strcmp(buffer_text(&line), name) == 0;
        buffer_free(&line);
    }
    globfree(&lines);
    return found;
}

START_TEST(runaway_children_are_few_and_end_with_the_program) {
    char *name = string_format("baton-runaway-%d", getpid());
    expect(ISOLATION_BUBBLEWRAP,
           string_format("import subprocess\n"
                         "children = []\n"
                         "try:\n"
                         "    while len(children) < 20:\n"
                         "        children.append(subprocess.Popen(['%s', '60'], executable='/bin/sleep', "
                         "start_new_session=True))\n"
                         "except BlockingIOError:\n"
                         "    print(sum(child.poll() is None for child in children), 'children')\n",
                         name),
           ENDED_WELL, "3 children");
    for (double deadline = clock_now() + 30; is_running(name); clock_sleep(0.01))
        ck_assert(clock_now() < deadline);
    free(name);
}

START_TEST(a_write_outside_its_folder_goes_nowhere) {
    char *folder = suite_folder(), *parent = path_parent(folder), *path = path_join(folder, "written");
    ck_assert(chmod(folder, 0777) == 0 && chmod(parent, 0711) == 0); // so that no mere permission stops it
    expect(ISOLATION_BUBBLEWRAP, string_format("open('%s', 'w')", path), ENDED_BADLY, "FileNotFoundError");
    ck_assert(!file_exists(path));
    expect(ISOLATION_NONE, string_format("open('%s', 'w')", path), ENDED_WELL, "");
    ck_assert(file_exists(path));
    expect(ISOLATION_BUBBLEWRAP, string_format("open('%s')", path), ENDED_BADLY, "FileNotFoundError");
    expect_confined(
        "import os, sys\n"
        "for path in '/', '/dev', '/usr', sys.prefix: assert os.statvfs(path).f_flag & os.ST_RDONLY, path",
        ENDED_WELL, "");
    free(path);
    free(parent);
    free(folder);
}

START_TEST(each_run_has_an_empty_folder_and_none_of_our_variables) {
    setenv("BATON_TEST_SECRET", "1", 1);
    for (int run = 0; run < 2; run++)
        expect((Isolation)_i,
               string_clone("import os\nassert 'BATON_TEST_SECRET' not in os.environ and not "
                            "os.path.exists('a')\nopen('a', 'w')"),
               ENDED_WELL, "");
}

START_TEST(a_connection_to_our_own_listener_fails) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    REQUIRE(listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
            listen(listener, 4) == 0 && getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    char *source =
        string_format("import socket\nsocket.socket().connect(('127.0.0.1', %d))", ntohs(address.sin_port));
    expect_confined(source, ENDED_BADLY, "ConnectionRefusedError");
    ck_assert_int_lt(accept(listener, NULL, NULL), 0);
    expect(ISOLATION_NONE, source, ENDED_WELL, "");
    ck_assert_int_ge(accept(listener, NULL, NULL), 0);
}

START_TEST(without_bubblewrap_only_a_job_that_opts_out_runs) {
    Error error;
    char *folder = suite_folder();
    spec.python = SYSTEM_PYTHON;
    setenv("PATH", folder, 1);
    ck_assert(!sandbox_check(spec.python, &error));
    assert_contains(error.message, "bwrap: cannot run");
    assert_contains(error.message, "env.sandbox.isolation: none");
    expect(ISOLATION_NONE, string_clone("print(6 * 7)"), ENDED_WELL, "42");
    free(folder);
}

// Root and other users enter the sandbox in different ways.
static void become_nobody(void) {
    REQUIRE(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0 &&
            prctl(PR_SET_DUMPABLE, 1) == 0);
    spec.python = SYSTEM_PYTHON;
}

static bool works_for_nobody(void) {
    pid_t child = fork();
    if (child == 0) {
        Error error;
        become_nobody();
        _exit(!sandbox_check(spec.python, &error));
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

START_TEST(an_ordinary_user_has_the_same_limits) {
    become_nobody();
    expect_confined("import os, time\n"
                    "for count in range(20):\n"
                    "    print(count, end=' ')\n"
                    "    if os.fork() == 0: time.sleep(60); os._exit(0)\n",
                    ENDED_BADLY, "0 1 2 3 Traceback");
    expect_confined("import os\nassert os.statvfs('/').f_flag & os.ST_RDONLY\nopen('a', 'w')", ENDED_WELL,
                    "");
}

int main(void) {
    Error error;
    if (!sandbox_check(NULL, &error)) {
        log_info("%s", error.message);
        return EXIT_SKIPPED;
    }
    TCase *tests = tcase_create("sandbox");
    tcase_add_test(tests, an_endless_loop_runs_out_of_cpu_time);
    tcase_add_loop_test(tests, a_sleeper_runs_out_of_clock_time, 0, 2);
    tcase_add_loop_test(tests, a_memory_hog_gets_no_memory, 0, 2);
    tcase_add_test(tests, files_cannot_stand_in_for_memory);
    tcase_add_loop_test(tests, a_flood_of_output_ends_the_program, 0, 2);
    tcase_add_test(tests, runaway_children_are_few_and_end_with_the_program);
    tcase_add_test(tests, a_write_outside_its_folder_goes_nowhere);
    tcase_add_loop_test(tests, each_run_has_an_empty_folder_and_none_of_our_variables, 0, 2);
    tcase_add_test(tests, a_connection_to_our_own_listener_fails);
    if (file_exists(SYSTEM_PYTHON))
        tcase_add_test(tests, without_bubblewrap_only_a_job_that_opts_out_runs);
    else
        log_info("skipped: the test without bubblewrap, which needs " SYSTEM_PYTHON);
    if (geteuid() == 0 && works_for_nobody())
        tcase_add_test(tests, an_ordinary_user_has_the_same_limits);
    else
        log_info("skipped: the test as another user, which needs root and user namespaces");
    return suite_run("sandbox", tests);
}
