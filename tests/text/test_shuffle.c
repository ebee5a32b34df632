#include "base/memory.h"
#include "tests/support/suite.h"
#include "text/shuffle.h"

static const int64_t COUNTS[] = {1, 2, 3, 15, 16, 17, 64, 65, 1000, 7473};

START_TEST(each_epoch_meets_each_row_once) {
    int64_t count = COUNTS[_i], *visits = NEW(int64_t, (size_t)count), wrong = 0;
    for (int64_t position = 0; position < 3 * count; position++) {
        int64_t row = shuffled_row(7, count, position);
        wrong += row < 0 || row >= count || visits[row]++ != position / count;
    }
    free(visits);
    ck_assert_int_eq(wrong, 0);
}

START_TEST(epochs_and_seeds_have_their_own_orders) {
    int as_next_epoch = 0, as_next_seed = 0, in_place = 0;
    for (int64_t position = 0; position < 1000; position++) {
        int64_t row = shuffled_row(1, 1000, position);
        as_next_epoch += row == shuffled_row(1, 1000, position + 1000);
        as_next_seed += row == shuffled_row(2, 1000, position);
        in_place += row == position;
    }
    ck_assert_int_lt(as_next_epoch + as_next_seed + in_place, 15);
}

START_TEST(each_row_is_as_likely_in_each_place) {
    int visits[5][5] = {0};
    for (int64_t position = 0; position < 25000; position++)
        visits[position % 5][shuffled_row(3, 5, position)]++;
    for (int i = 0; i < 25; i++)
        ck_assert_int_lt(abs(visits[i / 5][i % 5] - 1000), 130);
}

int main(void) {
    TCase *tests = tcase_create("shuffle");
    tcase_add_loop_test(tests, each_epoch_meets_each_row_once, 0, LENGTH(COUNTS));
    tcase_add_test(tests, epochs_and_seeds_have_their_own_orders);
    tcase_add_test(tests, each_row_is_as_likely_in_each_place);
    return suite_run("shuffle", tests);
}
