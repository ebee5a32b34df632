#include "base/spawner.h"

#include "base/memory.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void send_number(int socket, int number) {
    REQUIRE(write(socket, &number, sizeof number) == sizeof number);
}

static int receive_number(int socket) {
    int number = 0;
    REQUIRE(read(socket, &number, sizeof number) == sizeof number);
    return number;
}

static bool reaches_end(int socket) {
    char byte;
    return read(socket, &byte, 1) == 0;
}

static Child spawn(Spawner *spawner, ChildMain *child_main) {
    Child child;
    Error error;
    REQUIRE(spawner_spawn(spawner, child_main, NULL, &child, &error));
    return child;
}

static int double_a_number(int socket, const void *context) {
    (void)context;
    send_number(socket, 2 * receive_number(socket));
    return 7;
}

// Both processes hold the socket, so it closes only once both are dead.
static int hang_with_a_child(int socket, const void *context) {
    (void)context;
    if (fork() == 0)
        send_number(socket, 1);
    alarm(60);
    pause();
    return 0;
}

static int report_surroundings(int socket, const void *context) {
    (void)context;
    int open_count = 0, death_signal = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        open_count += fcntl(descriptor, F_GETFD) != -1;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    send_number(socket, open_count);
    send_number(socket, getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK") || getenv("PRTE_LAUNCHED"));
    send_number(socket, getenv("KEPT_OMPI_") != NULL);
    send_number(socket, getpgrp());
    send_number(socket, death_signal);
    send_number(socket, sigismember(&blocked, SIGALRM));
    send_number(socket, reaches_end(STDIN_FILENO));
    return 0;
}

START_TEST(a_child_talks_and_its_status_comes_back) {
    Spawner *spawner = spawner_start();
    Child child = spawn(spawner, double_a_number);
    send_number(child.socket, 21);
    ck_assert_int_eq(receive_number(child.socket), 42);
    ck_assert(reaches_end(child.socket));
    pid_t pid = child.pid;
    int status = spawner_kill(spawner, &child);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    ck_assert(kill(pid, 0) == -1 && errno == ESRCH);
    spawner_stop(spawner);
}

START_TEST(a_child_inherits_nothing_of_the_rank) {
    setenv("OMPI_COMM_WORLD_RANK", "0", true);
    setenv("PMIX_RANK", "0", true);
    setenv("PRTE_LAUNCHED", "1", true);
    setenv("KEPT_OMPI_", "1", true);
    ck_assert_int_eq(dup2(STDERR_FILENO, 100), 100);
    Spawner *spawner = spawner_start();
    spawn(spawner, double_a_number);
    Child child = spawn(spawner, report_surroundings);
    const int expected[] = {4, false, true, child.pid, SIGKILL, false, true};
    for (size_t i = 0; i < LENGTH(expected); i++)
        ck_assert_int_eq(receive_number(child.socket), expected[i]);
    ck_assert_ptr_nonnull(getenv("PMIX_RANK"));
    spawner_stop(spawner);
}

START_TEST(killing_a_child_ends_its_own_children) {
    Spawner *spawner = spawner_start();
    Child child = spawn(spawner, hang_with_a_child);
    int watch = dup(child.socket);
    receive_number(watch);
    int status = spawner_kill(spawner, &child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    setsockopt(watch, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 30}, sizeof(struct timeval));
    ck_assert(reaches_end(watch));
    spawner_stop(spawner);
}

START_TEST(nothing_outlives_a_rank_whose_group_is_killed) {
    prctl(PR_SET_CHILD_SUBREAPER, 1); // the orphans come to this process
    pid_t rank = fork();
    if (rank == 0) {
        setpgid(0, 0);
        receive_number(spawn(spawner_start(), hang_with_a_child).socket);
        kill(0, SIGKILL);
    }
    int status, killed = 0, exited = 0;
    while (wait(&status) > 0) {
        killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
        exited += WIFEXITED(status);
    }
    ck_assert_int_eq(killed, 1); // the rank; the spawner reaps the child and the grandchild
    ck_assert_int_eq(exited, 1);
}

START_TEST(running_out_of_descriptors_is_an_error) {
    Spawner *spawner = spawner_start();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    Child child;
    Error error;
    bool started = spawner_spawn(spawner, double_a_number, NULL, &child, &error);
    setrlimit(RLIMIT_NOFILE, &limit);
    ck_assert(!started);
    assert_contains(error.message, "open files");
    spawner_stop(spawner);
}

static void *use_many_children(void *spawner) {
    for (int i = 0; i < 20; i++) {
        Child child = spawn(spawner, double_a_number);
        send_number(child.socket, child.pid);
        REQUIRE(receive_number(child.socket) == 2 * child.pid && reaches_end(child.socket));
        int status = spawner_kill(spawner, &child);
        REQUIRE(WEXITSTATUS(status) == 7);
    }
    return spawner;
}

START_TEST(threads_share_a_spawner) {
    Spawner *spawner = spawner_start();
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, use_many_children, spawner), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    spawner_stop(spawner);
}

int main(void) {
    TCase *tests = tcase_create("spawner");
    tcase_add_test(tests, a_child_talks_and_its_status_comes_back);
    tcase_add_test(tests, a_child_inherits_nothing_of_the_rank);
    tcase_add_test(tests, killing_a_child_ends_its_own_children);
    tcase_add_test(tests, nothing_outlives_a_rank_whose_group_is_killed);
    tcase_add_test(tests, running_out_of_descriptors_is_an_error);
    tcase_add_test(tests, threads_share_a_spawner);
    return suite_run("spawner", tests);
}
