// Rollout work follows the replicas' speeds, here in virtual time.
#include "orchestrator/episodes/pace.h"
#include "tests/support/suite.h"

#include <math.h>

enum { REPLICAS = 4, GROUPS = 260, GROUP = 8, TOKENS = 100 };

// Returns the tokens a second.
static double run_step(Pace *pace, int32_t groups, const double *speeds, double *now) {
    int32_t episodes[REPLICAS] = {0};
    for (int32_t group = 0; group < groups; group++) {
        int32_t replica = pace_choose(pace, GROUP);
        pace_give(pace, replica, GROUP, *now);
        episodes[replica] += GROUP;
    }
    double longest = 0;
    for (int32_t replica = 0; replica < REPLICAS; replica++) {
        double seconds = episodes[replica] * TOKENS / speeds[replica];
        for (int32_t i = 0; i < episodes[replica]; i++)
            pace_return(pace, replica, TOKENS, *now + seconds);
        longest = fmax(longest, seconds);
    }
    pace_learn(pace, *now += longest);
    return groups * GROUP * TOKENS / longest;
}

static double share_of_sum(Pace *pace, const double *speeds, double *now) {
    double rate = 0, sum = 0;
    for (int step = 0; step < 7; step++)
        rate = run_step(pace, GROUPS, speeds, now);
    for (int32_t replica = 0; replica < REPLICAS; replica++)
        sum += speeds[replica];
    return rate / sum;
}

START_TEST(a_slow_replica_does_not_set_the_pace_and_gets_its_share_back) {
    Pace pace = pace_create(REPLICAS);
    double now = 0;
    ck_assert_double_gt(share_of_sum(&pace, (double[]){400, 100, 400, 400}, &now), 0.98);
    ck_assert_double_gt(share_of_sum(&pace, (double[]){400, 400, 400, 400}, &now), 0.98);
    pace_free(&pace);
}
END_TEST

START_TEST(one_stall_leaves_no_replica_idle) {
    const int32_t groups = 4 * REPLICAS;
    Pace pace = pace_create(REPLICAS);
    double now = 0, rate = 0;
    run_step(&pace, groups, (double[]){400, 10, 400, 400}, &now);
    for (int step = 0; step < 4; step++) {
        rate = run_step(&pace, groups, (double[]){400, 400, 400, 400}, &now);
        ck_assert_int_gt(pace.replicas[1].last.tokens, 0);
    }
    ck_assert_double_eq(rate, REPLICAS * 400);
    pace_free(&pace);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("pace");
    tcase_add_test(tests, a_slow_replica_does_not_set_the_pace_and_gets_its_share_back);
    tcase_add_test(tests, one_stall_leaves_no_replica_idle);
    return suite_run("pace", tests);
}
