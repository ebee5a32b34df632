#include "comm/cores.h"
#include "tests/support/suite.h"

#include <math.h>

static cpu_set_t span(int first, int count) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (int core = first; core < first + count; core++)
        CPU_SET(core, &mask);
    return mask;
}

START_TEST(ranks_split_the_cores_that_they_share) {
    cpu_set_t masks[] = {span(0, 6), span(0, 6), span(0, 6), span(6, 5)};
    ck_assert_int_eq(cores_share(masks, 4, 0, INFINITY), 2);
    ck_assert_int_eq(cores_share(masks, 4, 3, INFINITY), 5);
}
END_TEST

START_TEST(a_crowded_rank_still_gets_one) {
    cpu_set_t masks[] = {span(4, 2), span(4, 2), span(4, 2)};
    ck_assert_int_eq(cores_share(masks, 3, 2, INFINITY), 1);
}
END_TEST

START_TEST(a_quota_counts_for_more_than_the_mask) {
    cpu_set_t masks[] = {span(0, 64), span(0, 64)};
    ck_assert_int_eq(cores_share(masks, 2, 1, 6.5), 3);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("cores");
    tcase_add_test(tests, ranks_split_the_cores_that_they_share);
    tcase_add_test(tests, a_crowded_rank_still_gets_one);
    tcase_add_test(tests, a_quota_counts_for_more_than_the_mask);
    return suite_run("cores", tests);
}
