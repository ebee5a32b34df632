// What the planner learns from a step.
#include "orchestrator/controller/placing/observation.h"
#include "tests/support/suite.h"

enum { SAMPLER, SCORER, LEARNER };

static const Problem problem = {
    .work = {.prompts = 10, .group = 4, .lengths = {.mean = 100}},
    .parts = {{.task = PART_SAMPLES}, {.task = PART_SCORES}, {.task = PART_LEARNS}}};
static const StepTimes times = {.rollout = 0.5, .reference = 2, .train = 6};

START_TEST(samplers_that_run_ahead_are_timed_by_their_own_work) {
    ReplicaPace replicas[] = {{.last = {.seconds = 3, .tokens = 1200}},
                              {.last = {.seconds = 2, .tokens = 800}}};
    Pace pace = {replicas, LENGTH(replicas)};
    Forecast expected = {.seconds = {1, 1, 1}, .overlaps = true};
    Timings timings = observe_timings(&problem, &expected, times, &pace);
    ck_assert_double_eq(timings.seconds[SAMPLER], 6); // half of a step's tokens took 3 s
    ck_assert_double_eq(timings.seconds[SCORER], times.reference);
    ck_assert_double_eq(timings.seconds[LEARNER], times.train);

    expected.overlaps = false;
    ck_assert_double_eq(observe_timings(&problem, &expected, times, &pace).seconds[SAMPLER], times.rollout);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("observation");
    tcase_add_test(tests, samplers_that_run_ahead_are_timed_by_their_own_work);
    return suite_run("observation", tests);
}
