// Rollout work follows the replicas' speeds, here in virtual time.
#include "orchestrator/episodes/load_balancer.h"
#include "tests/support/suite.h"

#include <math.h>

enum { REPLICAS = 4, GROUPS = 260, GROUP = 8, TOKENS = 100 };

// Returns the tokens a second.
static double run_step(LoadBalancer *balancer, int32_t groups, const double *speeds, double *now) {
    int32_t episodes[REPLICAS] = {0};
    for (int32_t group = 0; group < groups; group++) {
        int32_t replica = balancer_choose(balancer, GROUP);
        balancer_give(balancer, replica, GROUP, *now);
        episodes[replica] += GROUP;
    }
    double longest = 0;
    for (int32_t replica = 0; replica < REPLICAS; replica++) {
        double seconds = episodes[replica] * TOKENS / speeds[replica];
        for (int32_t i = 0; i < episodes[replica]; i++)
            balancer_return(balancer, replica, TOKENS, *now + seconds);
        longest = fmax(longest, seconds);
    }
    balancer_learn(balancer, *now += longest);
    return groups * GROUP * TOKENS / longest;
}

static double share_of_sum(LoadBalancer *balancer, const double *speeds, double *now) {
    double rate = 0, sum = 0;
    for (int step = 0; step < 7; step++)
        rate = run_step(balancer, GROUPS, speeds, now);
    for (int32_t replica = 0; replica < REPLICAS; replica++)
        sum += speeds[replica];
    return rate / sum;
}

START_TEST(a_slow_replica_does_not_set_the_pace_and_gets_its_share_back) {
    LoadBalancer balancer = balancer_create(REPLICAS);
    double now = 0;
    ck_assert_double_gt(share_of_sum(&balancer, (double[]){400, 100, 400, 400}, &now), 0.98);
    ck_assert_double_gt(share_of_sum(&balancer, (double[]){400, 400, 400, 400}, &now), 0.98);
    balancer_free(&balancer);
}
END_TEST

START_TEST(one_stall_leaves_no_replica_idle) {
    const int32_t groups = 4 * REPLICAS;
    LoadBalancer balancer = balancer_create(REPLICAS);
    double now = 0, rate = 0;
    run_step(&balancer, groups, (double[]){400, 10, 400, 400}, &now);
    for (int step = 0; step < 4; step++) {
        rate = run_step(&balancer, groups, (double[]){400, 400, 400, 400}, &now);
        ck_assert_int_gt(balancer.replicas[1].last.tokens, 0);
    }
    ck_assert_double_eq(rate, REPLICAS * 400);
    balancer_free(&balancer);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("load_balancer");
    tcase_add_test(tests, a_slow_replica_does_not_set_the_pace_and_gets_its_share_back);
    tcase_add_test(tests, one_stall_leaves_no_replica_idle);
    return suite_run("load_balancer", tests);
}
