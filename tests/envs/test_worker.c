#include "envs/worker.h"

#include "base/memory.h"
#include "envs/frame.h"
#include "envs/protocol.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

#include <math.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PATIENCE = 120, LARGE = 4 << 20 };

static const RewardSpec rewards[] = {
    {REWARD_MATH, .weight = 5},
    {REWARD_MATH, .strict = true},
    {REWARD_REGEX, .pattern = "^(a+)+$|72"},
    {REWARD_TASK},
};

static Spawner *spawner;
static EnvWorker *worker;
static double values[LENGTH(rewards)];

static void start(void) {
    spawner = spawner_start();
    worker = env_worker_start(spawner, rewards, LENGTH(rewards), &(TaskSpec){TASK_SORT, 2});
}

static void stop(void) {
    env_worker_stop(worker);
    spawner_stop(spawner);
}

static void assert_scores(void) {
    Attempt attempt = attempt_of("72 !", "72");
    ck_assert_int_eq(env_worker_score(worker, &attempt, PATIENCE, values), ENV_SCORED);
    ck_assert(values[0] == 1 && values[1] == 0 && values[2] == 1 && values[3] == 0.5);
}

static void assert_replaced_after(Attempt attempt, double timeout, EnvOutcome outcome) {
    pid_t old = env_worker_pid(worker);
    ck_assert_int_eq(env_worker_score(worker, &attempt, timeout, values), outcome);
    ck_assert(values[0] == 0 && values[1] == 0 && values[2] == 0 && values[3] == 0);
    ck_assert(env_worker_pid(worker) != old && kill(old, 0) == -1);
    assert_scores();
}

// More than a socket holds, with NULs in it.
static Attempt large_attempt(void) {
    static char completion[LARGE];
    completion[LARGE - 2] = '7';
    completion[LARGE - 1] = '2';
    return (Attempt){.completion = completion, .completion_size = LARGE, .answer = "72", .answer_size = 2};
}

START_TEST(a_worker_scores_attempts_of_any_size) {
    pid_t pid = env_worker_pid(worker);
    assert_scores();
    ck_assert_int_eq(env_worker_score(worker, &(Attempt){0}, PATIENCE, values), ENV_SCORED);
    ck_assert(values[0] == 0);
    Attempt large = large_attempt();
    ck_assert_int_eq(env_worker_score(worker, &large, PATIENCE, values), ENV_SCORED);
    ck_assert(values[0] == 1 && env_worker_pid(worker) == pid);
}

START_TEST(ids_reach_the_worker) {
    const TaskSpec task = {TASK_RANDOM, 1};
    const Attempt attempt = {.completion_ids = (const int32_t[]){0, 200, 151935}, .completion_count = 3};
    EnvWorker *other = env_worker_start(spawner, &(RewardSpec){REWARD_TASK}, 1, &task);
    ck_assert_int_eq(env_worker_score(other, &attempt, PATIENCE, values), ENV_SCORED);
    ck_assert(values[0] == task_score(&task, &attempt));
    env_worker_stop(other);
}

START_TEST(a_dead_worker_is_replaced) {
    assert_scores();
    kill(env_worker_pid(worker), SIGKILL);
    assert_replaced_after(attempt_of("72", "72"), PATIENCE, ENV_CRASHED);
}

START_TEST(a_stuck_worker_is_replaced) {
    kill(env_worker_pid(worker), SIGSTOP);
    assert_replaced_after(_i ? large_attempt() : attempt_of("72", "72"), 0.1, ENV_TIMED_OUT);
}

START_TEST(a_value_that_is_no_number_fails_the_sample) {
    assert_replaced_after(attempt_of("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa 5", "5"),
                          PATIENCE, ENV_CRASHED);
}

#define BYTES(text) text, sizeof(text) - 1
// Lengths are in octal. This begins {type: "scores", values: ...}.
#define SCORES "\202\244type\246scores\246values"

static const struct {
    const char *bytes;
    size_t size;
    bool accepted;
} replies[] = {
    {BYTES("\0\0\0\026" SCORES "\221\1"), true},
    {BYTES("\0\0\0\026" SCORES "\221")},                 // cut off
    {BYTES("\0\0\0\027" SCORES "\221\1\1")},             // a byte too many
    {BYTES("\0\0\0\025" SCORES "\220")},                 // too few values
    {BYTES("\0\0\0\027" SCORES "\222\1\1")},             // too many
    {BYTES("\0\0\0\026" SCORES "\221\300")},             // nil
    {BYTES("\0\0\0\027" SCORES "\221\2411")},            // text
    {BYTES("\0\0\0\032" SCORES "\221\312\177\200\0\0")}, // infinity
    {BYTES("\0\0\0\1\200")},                             // no type
    {BYTES("\0\0\0\1\220")},                             // no map
    {BYTES("\0\0\0\0")},
    {BYTES("Traceback (most recent call last):")},
};

START_TEST(only_a_well_formed_reply_is_accepted) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    ck_assert_int_eq(write(ends[0], replies[_i].bytes, replies[_i].size), replies[_i].size);
    close(ends[0]);
    Frame frame = {0};
    double value = 0;
    bool accepted = frame_receive(ends[1], &frame, 1024, INFINITY) == FRAME_OK &&
                    protocol_read_scores(&frame.map.data, &value, 1);
    ck_assert(accepted == replies[_i].accepted && (!accepted || value == 1));
    frame_free(&frame);
}

int main(void) {
    TCase *tests = tcase_create("worker");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, a_worker_scores_attempts_of_any_size);
    tcase_add_test(tests, ids_reach_the_worker);
    tcase_add_test(tests, a_dead_worker_is_replaced);
    tcase_add_loop_test(tests, a_stuck_worker_is_replaced, 0, 2);
    tcase_add_test(tests, a_value_that_is_no_number_fails_the_sample);
    tcase_add_loop_test(tests, only_a_well_formed_reply_is_accepted, 0, LENGTH(replies));
    return suite_run("worker", tests);
}
