#include "base/episode.h"
#include "base/memory.h"
#include "tests/support/suite.h"

enum { TOKENS = 4, GIVEN = VERSION_GIVEN };

static const struct {
    int32_t versions[TOKENS];
    int32_t sampled, oldest, newest;
} CASES[] = {{{3, 3, 3, 3}, 4, 3, 3},
             {{0, 0, 0, 2}, 4, 0, 2},
             {{5, 5, GIVEN, 5}, 3, 5, 5},
             {{GIVEN, GIVEN, 7, 8}, 2, 7, 8},
             {{GIVEN, GIVEN, GIVEN, GIVEN}, 0, INT32_MAX, 0}};

START_TEST(each_token_keeps_its_version) {
    Episode episode = episode_create(0, 0, (int32_t[]){1}, 1);
    for (int32_t i = 0; i < TOKENS; i++)
        episode_append(&episode, i, -1, CASES[_i].versions[i]);
    for (int32_t i = 0; i < TOKENS; i++)
        ck_assert_int_eq(episode_version(&episode, i), CASES[_i].versions[i]);
    ck_assert_int_eq(episode_sampled_length(&episode), CASES[_i].sampled);
    ck_assert_int_eq(episode_versions(&episode).oldest, CASES[_i].oldest);
    ck_assert_int_eq(episode_versions(&episode).newest, CASES[_i].newest);
    episode_free(&episode);
}

int main(void) {
    TCase *tests = tcase_create("episode");
    tcase_add_loop_test(tests, each_token_keeps_its_version, 0, LENGTH(CASES));
    return suite_run("episode", tests);
}
