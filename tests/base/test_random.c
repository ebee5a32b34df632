#include "base/random.h"
#include "tests/support/suite.h"

// The first two outputs of SplitMix64 from the seed 0. A change here changes every job's weights.
START_TEST(draws_are_pinned) {
    ck_assert_uint_eq(random_at(0, 0), random_mix(0xe220a8397b1dcdafU));
    ck_assert_uint_eq(random_at(5, 1), random_mix(5 ^ 0x6e789e6aa1b965f4U));
    ck_assert_uint_eq(random_mix(0x9e3779b97f4a7c15U), 0xe220a8397b1dcdafU);
}
END_TEST

START_TEST(ranges_are_half_open) {
    ck_assert_uint_eq(random_below(0, 10), 0);
    ck_assert_uint_eq(random_below(UINT64_MAX, 10), 9);
    ck_assert(random_unit(0) == 0 && random_unit(UINT64_MAX) < 1);
}
END_TEST

// Pairs from neighbouring keys, from neighbouring counters, and from the two swapped.
START_TEST(related_draws_are_independent) {
    enum { SIDE = 8, EACH = 1000 };
    int counts[SIDE][SIDE] = {{0}};
    for (uint64_t i = 0; i < (uint64_t)SIDE * SIDE * EACH; i++) {
        uint64_t key = i % 100, counter = 100 + i / 100;
        uint64_t related[] = {random_at(key + 1, counter), random_at(key, counter + 1),
                              random_at(counter, key)};
        counts[random_below(random_at(key, counter), SIDE)][random_below(related[_i], SIDE)]++;
    }
    double chi_square = 0;
    for (int cell = 0; cell < SIDE * SIDE; cell++) {
        int excess = counts[cell / SIDE][cell % SIDE] - EACH;
        chi_square += (double)excess * excess / EACH;
    }
    ck_assert_double_lt(chi_square, 120); // five deviations above the mean for 63 degrees of freedom
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("random");
    tcase_add_test(tests, draws_are_pinned);
    tcase_add_test(tests, ranges_are_half_open);
    tcase_add_loop_test(tests, related_draws_are_independent, 0, 3);
    return suite_run("random", tests);
}
