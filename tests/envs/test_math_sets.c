#include "base/log.h"
#include "base/memory.h"
#include "tests/envs/attempts.h"
#include "tests/envs/public_data.h"
#include "tests/support/suite.h"

static void check_solution(const char *solution) {
    const RewardSpec lenient = {REWARD_MATH}, strict = {REWARD_MATH, .strict = true};
    const char *mark = strstr(solution, "#### ");
    ck_assert_ptr_nonnull(mark);
    long long value = 0;
    for (const char *at = mark; *at; at++)
        if (*at >= '0' && *at <= '9')
            value = 10 * value + (*at - '0');
    value *= strchr(mark, '-') ? -1 : 1;
    char *right = string_format("It comes to $%lld.00.", value),
         *wrong = string_format("#### %lld", value + 1);
    ck_assert_msg(score_of(strict, solution, solution) == 1 && score_of(lenient, right, solution) == 1 &&
                      score_of(lenient, wrong, solution) == 0,
                  "%s", solution);
    free(right);
    free(wrong);
}

static const char *field(const json_t *rows, size_t index, const char *key) {
    return json_string_value(json_object_get(json_array_get(rows, index), key));
}

START_TEST(math_accepts_each_solution_of_gsm8k_and_no_neighbour) {
    json_t *rows = public_rows(_i ? "gsm8k/train.jsonl" : "gsm8k/test.jsonl");
    ck_assert_uint_eq(json_array_size(rows), _i ? 7473 : 1319);
    for (size_t i = 0; i < json_array_size(rows); i++)
        check_solution(field(rows, i, "answer"));
    json_decref(rows);
}

START_TEST(math_accepts_each_answer_of_math500_however_it_is_given) {
    static const char *const frames[][2] = {{"The final answer is $", "$."},
                                            {"First, 3 + 4 = 7.\nAnswer: ", ""},
                                            {"**Answer:** \\(", "\\)"},
                                            {"Of the 7 cases, one gives\n\\[\n", "\n\\]"}};
    json_t *rows = public_rows("math500/test.jsonl");
    ck_assert_uint_eq(json_array_size(rows), 500);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *answer = field(rows, i, "answer");
        ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, field(rows, i, "solution"), answer) == 1, "%s",
                      answer);
        for (size_t frame = 0; frame < LENGTH(frames); frame++) {
            char *completion = string_format("%s%s%s", frames[frame][0], answer, frames[frame][1]);
            ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, completion, answer) == 1, "%s", completion);
            free(completion);
        }
    }
    json_decref(rows);
}

static const char *final_answer(const char *answer) {
    const char *mark = strstr(answer, "#### ");
    return mark ? mark + strlen("#### ") : answer;
}

// "Different" goes by spelling, so the pairs that pass include true equals, such as 90 and 90^\circ.
START_TEST(math_rejects_the_answers_of_other_problems) {
    const char *name = _i ? "math500/test.jsonl" : "gsm8k/test.jsonl";
    json_t *rows = public_rows(name);
    size_t count = json_array_size(rows), others = wants_long_tests() ? count - 1 : 40;
    int pairs = 0, accepted = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t step = 1; step <= others; step++) {
            const char *answer = field(rows, (i + step) % count, "answer");
            if (strcmp(final_answer(answer), final_answer(field(rows, i, "answer"))) == 0)
                continue;
            pairs++;
            accepted +=
                score_of((RewardSpec){REWARD_MATH}, field(rows, i, _i ? "solution" : "answer"), answer) == 1;
        }
    log_info("%s: %d of %d wrong pairs accepted", name, accepted, pairs);
    ck_assert_int_lt(1000 * accepted, pairs);
    json_decref(rows);
}

int main(void) {
    if (!public_data_has("gsm8k") || !public_data_has("math500"))
        return EXIT_SKIPPED;
    TCase *tests = tcase_create("math_sets");
    tcase_add_loop_test(tests, math_accepts_each_solution_of_gsm8k_and_no_neighbour, 0, 2);
    tcase_add_test(tests, math_accepts_each_answer_of_math500_however_it_is_given);
    tcase_add_loop_test(tests, math_rejects_the_answers_of_other_problems, 0, 2);
    return suite_run("math_sets", tests);
}
