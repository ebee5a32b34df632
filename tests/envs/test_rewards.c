#include "base/memory.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

#include <math.h>

START_TEST(exact_ignores_only_the_space_around) {
    RewardSpec spec = {REWARD_EXACT}, any_case = {REWARD_EXACT, .ignore_case = true};
    ck_assert(score_of(spec, " New York\n", "New York ") == 1);
    ck_assert(score_of(spec, "NewYork", "New York") == 0);
    ck_assert(score_of(spec, "New York.", "New York") == 0);
    ck_assert(score_of(spec, "new york", "New York") == 0);
    ck_assert(score_of(any_case, "ÉCOLE STRASSE", "école Straße") == 1);
    ck_assert(score_of(any_case, "ecole", "école") == 0);
    ck_assert(score_of(any_case, "\xc3", "\xc4") == 0);
}

START_TEST(exact_takes_the_last_match_of_its_pattern) {
    RewardSpec spec = {REWARD_EXACT, .pattern = "<a>(.*?)</a>|none"};
    ck_assert(score_of(spec, "<a>B</a> or <a> C </a>", "C") == 1);
    ck_assert(score_of(spec, "<a>B</a> or <a>C</a>", "B") == 0);
    ck_assert(score_of(spec, "C", "C") == 0);
    ck_assert(score_of(spec, "<a>C</a>, or none", "C") == 0);
    ck_assert(score_of((RewardSpec){REWARD_EXACT, .pattern = "\\d*"}, "12 then 34 é", "34") == 1);
}

static double penalty(int32_t buffer, int32_t limit, int32_t length) {
    return score_attempt((RewardSpec){REWARD_LENGTH, .buffer_tokens = buffer},
                         (Attempt){.completion_count = length, .max_new_tokens = limit});
}

START_TEST(length_falls_to_minus_one_over_the_buffer) {
    for (int32_t length = 0; length <= 100; length++)
        ck_assert(penalty(40, 100, length) == fmin((60 - length) / 40.0, 0));
    ck_assert(penalty(40, 100, 150) == -1);
    ck_assert(penalty(-1, 20480, 16384) == 0 && penalty(-1, 20480, 18432) == -0.5);
    ck_assert(penalty(-1, 3, 2) == 0 && penalty(-1, 3, 3) == -1);
}

START_TEST(a_reward_must_suit_the_task) {
    Error error;
    ck_assert(reward_check(&(RewardSpec){REWARD_COUNTDOWN}, &(TaskSpec){TASK_COUNTDOWN, 3}, &error));
    ck_assert(!reward_check(&(RewardSpec){REWARD_COUNTDOWN}, &(TaskSpec){TASK_SORT, 3}, &error));
    assert_contains(error.message, "needs rows of data");
    ck_assert(!reward_check(&(RewardSpec){REWARD_EXACT}, &(TaskSpec){TASK_RANDOM, 3}, &error));
    assert_contains(error.message, "needs answers");
}

START_TEST(regex_searches_the_completion) {
    RewardSpec spec = {REWARD_REGEX, .pattern = "#### \\d+$"};
    ck_assert(score_of(spec, "So:\n#### 72", "") == 1);
    ck_assert(score_of(spec, "#### 72\nmore", "#### 72") == 0);
    ck_assert(score_of(spec, "", "") == 0);
    ck_assert(score_of(spec, "half a character \xe2\x82 #### 1", "") == 1);
    ck_assert(score_of((RewardSpec){REWARD_REGEX, .pattern = "^\\w$"}, "é", "") == 1);
}

START_TEST(regex_gives_up_on_endless_backtracking) {
    RewardSpec spec = {REWARD_REGEX, .pattern = "^(a+)+$"};
    ck_assert(isnan(score_of(spec, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!", "")));
}

START_TEST(only_comparisons_need_the_rows_answer) {
    const RewardSpec specs[] = {{REWARD_REGEX}, {REWARD_TASK}, {REWARD_MATH}};
    ck_assert(!reward_needs_answer(&specs[0]) && !reward_needs_answer(&specs[1]));
    ck_assert(reward_needs_answer(&specs[2]));
    ck_assert(reward_needs_answer(&(RewardSpec){REWARD_EXACT}));
}

int main(void) {
    TCase *tests = tcase_create("rewards");
    tcase_add_test(tests, exact_ignores_only_the_space_around);
    tcase_add_test(tests, exact_takes_the_last_match_of_its_pattern);
    tcase_add_test(tests, length_falls_to_minus_one_over_the_buffer);
    tcase_add_test(tests, a_reward_must_suit_the_task);
    tcase_add_test(tests, regex_searches_the_completion);
    tcase_add_test(tests, regex_gives_up_on_endless_backtracking);
    tcase_add_test(tests, only_comparisons_need_the_rows_answer);
    return suite_run("rewards", tests);
}
