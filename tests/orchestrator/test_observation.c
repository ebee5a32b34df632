// What the planner learns from a step.
#include "orchestrator/controller/placing/observation.h"
#include "orchestrator/planner/catalogue.h"
#include "tests/support/suite.h"

static const Problem problem = {.work = {.prompts = 10, .group = 4, .lengths = {.mean = 100}}};

// Of its 30 tokens, a tool gave every third.
static Episode episode_with_replies(void) {
    Episode episode = episode_create(0, 0, (int32_t[]){1}, 1);
    for (int i = 0; i < 30; i++)
        episode_append(&episode, 1, 0, i % 3 ? 0 : VERSION_GIVEN);
    return episode;
}

START_TEST(samplers_that_run_ahead_are_timed_by_their_own_work) {
    Episode episode = episode_with_replies();
    StepTimes times = {.rollout = 0.5, .reference = 2, .train = 6};
    StepResult result = {.batch = {.count = 1, .episodes = &episode}, .times = times};
    ReplicaLoad replicas[] = {{.last = {.seconds = 3, .tokens = 6}}, {.last = {.seconds = 2, .tokens = 4}}};
    LoadBalancer balancer = {replicas, LENGTH(replicas)};
    Forecast expected = {.seconds = {1, 1, 1}, .overlaps = true};
    Timings timings = observe_timings(&expected, &result, &balancer);
    ck_assert_double_eq(timings.seconds[ROLE_ROLLOUT], 6); // half of the step's sampled tokens took 3 s
    ck_assert_double_eq(timings.seconds[ROLE_REFERENCE], times.reference);
    ck_assert_double_eq(timings.seconds[ROLE_TRAINER], times.train);

    expected.overlaps = false;
    ck_assert_double_eq(observe_timings(&expected, &result, &balancer).seconds[ROLE_ROLLOUT], times.rollout);
    episode_free(&episode);
}
END_TEST

START_TEST(a_lag_stands_when_its_replica_gets_no_more_work) {
    const ModelConfig config = {
        .layers = 2, .hidden = 64, .heads = 2, .kv_heads = 2, .head_dim = 32, .ffn = 128, .vocab = 256};
    Problem two_ranks = problem;
    two_ranks.roles[ROLE_ROLLOUT].config = &config;
    DeviceType cpu = catalogue_cpu(1);
    for (int32_t rank = 0; rank < 2; rank++)
        cluster_add(&two_ranks.cluster, &cpu, 0);
    Pool sampler = {.mesh = {.tp = 1, .dp = 2}, .count = 2, .ranks = (int32_t[]){0, 1}};
    ReplicaLoad replicas[] = {{.last = {1, 2000, 100}}, {.last = {4, 2000, 100}}};
    Lag lags[2] = {0};
    for (int step = 0; step < 6; step++) {
        observe_slowdowns(&two_ranks, sampler, &(LoadBalancer){replicas, 2}, lags);
        replicas[1].last = (ReplicaWork){0};
    }
    ck_assert_double_eq(two_ranks.cluster.ranks.items[0].slowdown, 1);
    ck_assert_double_ge(two_ranks.cluster.ranks.items[1].slowdown, 3);
    cluster_free(&two_ranks.cluster);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("observation");
    tcase_add_test(tests, samplers_that_run_ahead_are_timed_by_their_own_work);
    tcase_add_test(tests, a_lag_stands_when_its_replica_gets_no_more_work);
    return suite_run("observation", tests);
}
