#include "base/memory.h"
#include "base/random.h"
#include "tests/support/suite.h"
#include "text/mixture.h"

#include <math.h>

START_TEST(each_set_keeps_to_its_share_and_misses_no_position) {
    enum { MOST = 7 };
    int32_t count = 1 + _i % MOST;
    double weights[MOST], total = 0;
    for (int32_t set = 0; set < count; set++) {
        weights[set] = pow(100, random_unit(random_at((uint64_t)_i, (uint64_t)set)));
        total += weights[set];
    }
    int64_t taken[MOST] = {0};
    bool ok = true;
    for (int64_t position = 0; position < 5000; position++) {
        MixturePlace place = mixture_at(weights, count, position);
        ok = ok && place.position == taken[place.set]++;
        for (int32_t set = 0; set < count; set++)
            ok =
                ok && fabs((double)taken[set] - weights[set] / total * (double)(position + 1)) <= count / 2.0;
    }
    ck_assert(ok);
}

START_TEST(far_positions_cost_nothing_and_stay_exact) {
    MixturePlace place = mixture_at((double[]){3, 1}, 2, INT64_C(4) << 58);
    ck_assert(place.set == 0 && place.position == INT64_C(3) << 58);
}

int main(void) {
    TCase *tests = tcase_create("mixture");
    tcase_add_loop_test(tests, each_set_keeps_to_its_share_and_misses_no_position, 0, 21);
    tcase_add_test(tests, far_positions_cost_nothing_and_stay_exact);
    return suite_run("mixture", tests);
}
