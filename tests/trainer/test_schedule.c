#include "tests/support/suite.h"
#include "trainer/lr_schedule.h"

enum { STEPS = 6 };

static void assert_rates(Schedule schedule, const double expected[STEPS]) {
    for (int32_t step = 1; step <= STEPS; step++)
        ck_assert_double_eq_tol(schedule_rate(schedule, step), expected[step - 1], 1e-12);
}

START_TEST(the_rate_warms_up_and_then_falls_towards_the_floor) {
    const double expected[][STEPS] = {[SCHEDULE_CONSTANT] = {5, 10, 15, 15, 15, 15},
                                      [SCHEDULE_LINEAR] = {5, 10, 15, 15, 11, 7},
                                      [SCHEDULE_COSINE] = {5, 10, 15, 15, 12, 6}};
    assert_rates((Schedule){(ScheduleKind)_i, 15, 3, .warmup_steps = 3, .steps = STEPS}, expected[_i]);
}
END_TEST

START_TEST(without_a_warm_up_the_first_step_is_at_the_peak_and_the_last_above_zero) {
    assert_rates((Schedule){SCHEDULE_LINEAR, 6, .steps = STEPS}, (double[]){6, 5, 4, 3, 2, 1});
    ck_assert_double_eq(schedule_rate((Schedule){SCHEDULE_COSINE, 6, .steps = 1}, 1), 6);
}
END_TEST

START_TEST(a_warm_up_may_fill_or_outlast_the_run) {
    const double rising[] = {1, 2, 3, 4, 5, 6};
    assert_rates((Schedule){SCHEDULE_COSINE, 6, .warmup_steps = STEPS, .steps = STEPS}, rising);
    assert_rates((Schedule){SCHEDULE_LINEAR, 10, .warmup_steps = 10, .steps = STEPS}, rising);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("schedule");
    tcase_add_loop_test(tests, the_rate_warms_up_and_then_falls_towards_the_floor, 0, SCHEDULE_COSINE + 1);
    tcase_add_test(tests, without_a_warm_up_the_first_step_is_at_the_peak_and_the_last_above_zero);
    tcase_add_test(tests, a_warm_up_may_fill_or_outlast_the_run);
    return suite_run("schedule", tests);
}
