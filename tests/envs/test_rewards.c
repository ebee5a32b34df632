#include "base/buffer.h"
#include "base/memory.h"
#include "base/random.h"
#include "envs/answer.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

#include <math.h>

static const struct {
    const char *completion, *answer;
    bool lenient, strict;
} math_cases[] = {
    {"#### 72", "48 + 24 = 72\n#### 72", 1, 1},
    {"#### 72\nBut 5 more are left.", "72", 1, 1},
    {"#### 71\n#### 72", "72", 1, 1},
    {"#### 72\n#### 71", "72", 0, 0},
    {"72, so\n#### 71", "72", 0, 0},
    {"#### Step 1\n\\boxed{72}", "72", 1, 1},
    {"\\boxed{71}\n####\n72", "72", 1, 1},
    {"\\boxed{72} and \\boxed{7", "72", 1, 1},
    {"#### 72\n#### ", "72", 1, 1},
    {"So she has 72.", "72", 1, 0},
    {"It is 72, not 71", "72", 0, 0},
    {"#### $1,234.50.", "1234.5", 1, 1},
    {"\\boxed{\\$1{,}234}", "#### 1,234", 1, 1},
    {"#### **72**", " 72.0\n", 1, 1},
    {"1,2,34", "34", 1, 0},
    {"#### -$5", "-5", 1, 1},
    {"#### 5", "-5", 0, 0},
    {"x = -3", "-3", 1, 0},
    {"x = −3", "-3", 1, 0},
    {"pages 10-3", "3", 1, 0},
    {"about .5", "1/2", 1, 0},
    {"It ends.5", "5", 1, 0},
    {"\\boxed{\\frac{3}{4}}", "0.75", 1, 1},
    {"It is \\dfrac{6}{8}.", "3/4", 1, 0},
    {"#### 0.333", "1/3", 0, 0},
    {"#### 0/0", "5", 0, 0},
    {"#### 72 apples", "72", 1, 1},
    {"#### 72%", "72", 1, 1},
    {"\\boxed{72\\text{ km}}", "72", 1, 1},
    {"#### 72 or 73", "72", 0, 0},
    {"#### 72x", "72", 0, 0},
    {"\\boxed{2 \\pi}", "2", 0, 0},
    {"\\boxed{2}", "2\\sqrt{3}", 0, 0},
    {"\\boxed{2 \\sqrt{3}}", "2\\sqrt{3}", 1, 1},
    {"#### 9007199254740993", "9007199254740992", 0, 0},
    {"#### 18446744073709551617", "1", 0, 0},
    {"#### 123456789012345678901234567890", "123456789012345678901234567890", 1, 1},
    {"#### 1.000000000000000000000000", "1", 1, 1},
    {"\\boxed{}", "", 0, 0},
    {"", "0", 0, 0},
};

START_TEST(math_compares_final_answers) {
    const char *completion = math_cases[_i].completion, *answer = math_cases[_i].answer;
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, completion, answer) == math_cases[_i].lenient, "%s",
                  completion);
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH, .strict = true}, completion, answer) ==
                      math_cases[_i].strict,
                  "strict: %s", completion);
}

START_TEST(an_answer_lies_within_any_text_and_equals_itself) {
    static const char *const pieces[] = {"####", "\\boxed{", "\\frac{",     "{",  "}",    "}{",
                                         "1",    "000",      "99999999999", ",",  ".",    "-",
                                         "/",    "$",        " ",           "\n", "\xff", "a"};
    for (uint64_t seed = 0; seed < 20000; seed++) {
        Buffer text = {0};
        for (uint64_t i = 0; i <= seed % 12; i++)
            buffer_append_text(&text, pieces[random_below(random_at(seed, i), LENGTH(pieces))]);
        char *bytes = CLONE(char, text.data, text.size); // no NUL, so a sanitizer sees any read past the end
        Span whole = {bytes, bytes + text.size}, found;
        if (answer_find_marked(whole, &found))
            REQUIRE(whole.start < found.start && found.start <= found.end && found.end <= whole.end);
        if (answer_find_last_number(whole, &found))
            REQUIRE(answer_equal(found, found));
        free(bytes);
        buffer_free(&text);
    }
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

START_TEST(only_math_needs_the_rows_answer) {
    const RewardSpec specs[] = {{REWARD_REGEX}, {REWARD_TASK}, {REWARD_MATH}};
    ck_assert(!rewards_need_answer(specs, 2));
    ck_assert(rewards_need_answer(specs, 3));
}

int main(void) {
    TCase *tests = tcase_create("rewards");
    tcase_add_loop_test(tests, math_compares_final_answers, 0, LENGTH(math_cases));
    tcase_add_test(tests, an_answer_lies_within_any_text_and_equals_itself);
    tcase_add_test(tests, regex_searches_the_completion);
    tcase_add_test(tests, regex_gives_up_on_endless_backtracking);
    tcase_add_test(tests, only_math_needs_the_rows_answer);
    return suite_run("rewards", tests);
}
