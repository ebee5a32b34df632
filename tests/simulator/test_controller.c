// The real controller over simulated ranks, under seeded delays, stragglers, failures and commands.
// BATON_SIMULATOR_SEEDS=FIRST-LAST chooses the seeds.
#include "base/files.h"
#include "orchestrator/spec/job_file.h"
#include "tests/simulator/launch.h"
#include "tests/simulator/mischief.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 50 }; // a fork costs far more
#else
enum { SEEDS = 100 };
#endif

// Only processes die here, so waiting for the disk would test nothing.
int fsync(int fd) {
    (void)fd;
    return 0;
}

static Ledger *shared_ledger; // outlives the processes of tests and launches

typedef struct {
    int seed;
    Launch launch;
    Job job;
} Trial;

static char *read_in(const Trial *trial, const char *name) {
    char *path = path_join(trial->launch.folder, name);
    Buffer text = {0};
    Error error;
    ck_assert_msg(file_read(path, &text, &error), "%s", error.message);
    char *copy = string_clone(buffer_text(&text));
    buffer_free(&text);
    free(path);
    return copy;
}

static bool names_the_hung_rank(const char *log) {
    const char *hang = strstr(log, "hangs: rank ");
    char expected[64];
    snprintf(expected, sizeof expected, "rank %c, silent", hang ? hang[strlen("hangs: rank ")] : '?');
    return strstr(log, "no progress for") && strstr(log, expected);
}

// As the supervisor would, but on other ranks each time.
static void run_to_the_end(Trial *trial, Dice dice) {
    enum { MOST_EARLY_ENDS = 4 };
    for (int launches = 0, status = -1; status != EXIT_DONE; launches++) {
        trial->launch.launch = dice_split(&dice);
        trial->launch.may_end_early = launches < MOST_EARLY_ENDS;
        status = launch_run(trial->launch);
        char *log = read_in(trial, "log");
        bool was_meant = status == EXIT_KILLED || status == EXIT_STOPPED ||
                         (status == EXIT_FAILED && names_the_hung_rank(log));
        size_t shown = strlen(log) > 3000 ? strlen(log) - 3000 : 0;
        if (status != EXIT_DONE && !(was_meant && trial->launch.may_end_early))
            ck_abort_msg("seed %d, launch %d: status %d\n%s", trial->seed, launches, status, log + shown);
        free(log);
    }
}

// What the metrics own up to having left out of training.
typedef struct {
    int64_t dropped_prompts, inert_episodes;
} LeftOut;

static LeftOut check_each_step_is_logged_once(const Trial *trial) {
    char *text = read_in(trial, "run/metrics.jsonl"), *rest = text;
    LeftOut left_out = {0};
    int32_t step = 0;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        json_t *metrics = json_loads(line, 0, NULL);
        const char *hash = json_string_value(json_object_get(metrics, "weights_hash"));
        if (json_integer_value(json_object_get(metrics, "step")) != ++step ||
            strtoull(hash, NULL, 16) != trial->launch.ledger->weights[step])
            ck_abort_msg("seed %d: step %d is logged as %s", trial->seed, step, line);
        left_out.dropped_prompts += json_integer_value(json_object_get(metrics, "rollout/dropped_prompts"));
        left_out.inert_episodes += llround(json_number_value(json_object_get(metrics, "inert_fraction")) *
                                           trial->job.rollout.prompts * trial->job.rollout.group);
        json_decref(metrics);
    }
    ck_assert_msg(step == trial->job.steps, "seed %d: %d steps are logged", trial->seed, step);
    free(text);
    return left_out;
}

static void check_each_episode_is_trained_once(const Trial *trial, LeftOut left_out) {
    const Job *job = &trial->job;
    int64_t trained = 0, wanted = (int64_t)job->steps * job->rollout.prompts * job->rollout.group;
    for (int32_t id = 0, last_step = 0; id < MOST_EPISODES; id++) {
        int32_t step = trial->launch.ledger->trained[id].step,
                times = trial->launch.ledger->trained[id].times;
        if (times == 0)
            continue;
        if (times != job->trainer.epochs || step < last_step ||
            id >= wanted + left_out.dropped_prompts * job->rollout.group)
            ck_abort_msg("seed %d: episode %d was trained on %d times, in step %d", trial->seed, id, times,
                         step);
        last_step = step;
        trained++;
    }
    ck_assert_msg(trained == wanted - left_out.inert_episodes, "seed %d: %ld episodes were trained on",
                  trial->seed, (long)trained);
}

// Returns the last weights, or 0 if they depend on timing.
static uint64_t run_trial(int seed, bool is_calm, Ledger *ledger) {
    char *folder = suite_folder();
    Dice dice = {random_mix((uint64_t)seed + 1)};
    Trial trial = {seed, {folder, dice_split(&dice), .is_calm = is_calm, .ledger = ledger}};
    trial.job = launch_job(&trial.launch);
    run_to_the_end(&trial, dice);
    check_each_episode_is_trained_once(&trial, check_each_step_is_logged_once(&trial));
    uint64_t weights = trial.job.rollout.max_lag == 0 ? ledger->weights[trial.job.steps] : 0;
    job_free(&trial.job);
    ck_assert(path_remove(folder, &(Error){0}));
    free(folder);
    return weights;
}

START_TEST(each_episode_is_trained_once_within_its_lag) {
    uint64_t weights = run_trial(_i, false, shared_ledger);
    ck_assert_msg(weights == 0 || weights == run_trial(_i, true, shared_ledger),
                  "seed %d: the weights differ from an undisturbed run's", _i);
}

START_TEST(the_seeds_reach_every_kind_of_event) {
    const Coverage *reached = &shared_ledger->coverage;
    const struct {
        const char *name;
        int64_t count;
    } counts[] = {{"kills", reached->kills},
                  {"hangs", reached->hangs},
                  {"pauses", reached->pauses},
                  {"stops", reached->stops},
                  {"live moves", reached->moves},
                  {"moves to another CP", reached->cp_moves},
                  {"moves to or from sharded weights", reached->sharding_moves},
                  {"passes at TP 8", reached->widest_passes},
                  {"passes of several slices", reached->sliced_passes},
                  {"passes that a team shares", reached->team_passes},
                  {"teams in a round with other replicas", reached->team_rounds},
                  {"rounds that a replica sits out", reached->idle_rounds},
                  {"repeated updates", reached->repeated_updates},
                  {"refused moves", reached->refusals},
                  {"failed saves", reached->failed_saves},
                  {"stale tokens", reached->stale_tokens},
                  {"tools' tokens", reached->given_tokens},
                  {"recalled episodes", reached->recalled_episodes},
                  {"pre-emptions", reached->preemptions},
                  {"keys back from the host", reached->restored_keys}};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        printf("%8ld %s\n", (long)counts[i].count, counts[i].name);
        ck_assert_msg(counts[i].count > 0, "no seed led to %s", counts[i].name);
    }
}

int main(void) {
    const char *range = getenv("BATON_SIMULATOR_SEEDS");
    char *dash = NULL;
    int first = range ? (int)strtol(range, &dash, 10) : 1;
    int last = !range ? SEEDS : *dash ? (int)strtol(dash + 1, NULL, 10) : first;
    shared_ledger = mmap(NULL, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared_ledger != MAP_FAILED);
    TCase *tests = tcase_create("controller");
    tcase_add_loop_test(tests, each_episode_is_trained_once_within_its_lag, first, last + 1);
    if (last - first + 1 >= SEEDS)
        tcase_add_test(tests, the_seeds_reach_every_kind_of_event);
    return suite_run("simulator", tests);
}
