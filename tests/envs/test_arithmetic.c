// The calculator and Countdown.
#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/countdown.h"
#include "envs/tools.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

#include <math.h>

// Releases the arguments. The caller frees the reply.
static char *calculate(json_t *arguments, bool succeeds) {
    Error error;
    Tool *tool = tool_create(&(ToolSpec){TOOL_CALCULATOR}, &error);
    Buffer reply = {0};
    ck_assert_msg(tool_call(tool, arguments, &reply) == succeeds, "%s", buffer_text(&reply));
    tool_free(tool);
    json_decref(arguments);
    return buffer_take(&reply);
}

static const struct {
    const char *expression, *reply;
} sums[] = {{" (2 + 3) * 4\n", "20"},
            {"2 + 3 * 4", "14"},
            {"10 - 4 - 3", "3"},
            {"0.1 + 0.2", "0.3"},
            {"1/3*3", "1"},
            {"2/3", "0.666666666667"},
            {"-2**2", "-4"},
            {"2**3**2", "512"},
            {"2^-2", "0.25"},
            {"-7 // 2", "-4"},
            {"-7 % 3", "2"},
            {"7.5 % -2", "-0.5"},
            {"1,234 × 2 ÷ 4", "617"},
            {"1.5e3", "1500"},
            {"2**62 + 1", "4611686018427387905"},
            {"2**64", "1.84467440737e+19"},
            {"1e30 / 1e-30", "1e+60"},
            {"sqrt(2)**2", "2"},
            {"log10(1000) + ln(e)", "4"},
            {"cos(pi)", "-1"},
            {"floor(-0.5) + ceil(2.1) + abs(-3)", "5"},
            {"-sin(0)", "0"}},
  mistakes[] = {{"1 / (2 - 2)", "division by zero"},
                {"5 % 0", "division by zero"},
                {"9**9**9", "out of range"},
                {"0 ** -1", "out of range"},
                {"sqrt(-1)", "not a real number"},
                {"3**100 % 7", "exact remainder"},
                {"(1 + 2", "\")\""},
                {"1 2", "operator"},
                {"", "expected a number"},
                {"x + 1", "expected a number"},
                {".", "digit"}};

START_TEST(the_calculator_follows_python) {
    char *reply = calculate(json_pack("{ss}", "expression", sums[_i].expression), true);
    ck_assert_str_eq(reply, sums[_i].reply);
    free(reply);
}

START_TEST(the_calculator_says_what_is_wrong) {
    char *reply = calculate(json_pack("{ss}", "expression", mistakes[_i].expression), false);
    assert_contains(reply, mistakes[_i].reply);
    free(reply);
}

START_TEST(the_calculator_has_limits) {
    char brackets[5000];
    memset(brackets, '(', sizeof brackets);
    char *replies[] = {calculate(json_pack("{ss#}", "expression", brackets, 4000), false),
                       calculate(json_pack("{ss#}", "expression", brackets, 5000), false),
                       calculate(json_pack("{ss}", "sum", "1"), false)};
    const char *causes[] = {"nested too deeply", "longer than", "\"expression\""};
    for (size_t i = 0; i < LENGTH(replies); i++) {
        assert_contains(replies[i], causes[i]);
        free(replies[i]);
    }
}

static double score_countdown(const char *row_text, const char *completion) {
    json_t *row = json_loads(row_text, 0, NULL);
    Attempt attempt = attempt_of(completion, "");
    attempt.row = row;
    RewardSpec spec = {REWARD_COUNTDOWN};
    Error error;
    double score = score_attempt(spec, attempt);
    ck_assert(rewards_check_row(&spec, 1, row, &error) == !isnan(score));
    json_decref(row);
    return score;
}

static const struct {
    const char *completion;
    bool solves;
} tries[] = {{"<answer>8 / (3 - 8 / 3)</answer>", true},
             {"<answer>1</answer> No: <answer> <answer>\n8/(3-8/3) = 24\n</answer> <answer>", true},
             {"\\boxed{8 \\div \\left(3 - 8 \\div 3\\right)}", true},
             {"8/(3-8/3)", true},
             {"<answer>8/(3-8/3) = 25</answer>", false},
             {"<answer>8/(3-8/3)</answer><answer>24</answer>", false},
             {"<answer>8 * 3</answer>", false},
             {"<answer>8 * 3 * 3 / 3</answer>", false},
             {"<answer>8 * 3 * (8 / 8) * (3 / 3)</answer>", false},
             {"<answer>8 + 8 + 3 + 3 = 24</answer>", false},
             {"<answer>8 * 3 + 3 // 8</answer>", false},
             {"<answer>8 * 3 + floor(3 / 8)</answer>", false},
             {"<answer>(8 + 8) / (3 - 3)</answer>", false},
             {"", false}};

START_TEST(countdown_wants_each_number_once) {
    ck_assert_msg(score_countdown("{\"nums\": [3, 8, 3, 8], \"target\": 24}", tries[_i].completion) ==
                      tries[_i].solves,
                  "%s", tries[_i].completion);
}

START_TEST(countdown_reads_the_usual_rows) {
    ck_assert(score_countdown("{\"reward_model\": {\"ground_truth\": {\"numbers\": [2, 5], \"target\": -3}}}",
                              "2-5") == 1);
    ck_assert(score_countdown("{\"nums\": \"[2, 5]\", \"target\": \"10\"}", "5*2") == 1);
    ck_assert(score_countdown("{\"nums\": [2.0, 5.0], \"target\": 10.0}", "5*2") == 1);
    ck_assert(isnan(score_countdown("{\"nums\": [2, 5]}", "5*2")));
    ck_assert(isnan(score_countdown("{\"nums\": [], \"target\": 10}", "10")));
    ck_assert(isnan(score_countdown("{\"nums\": [2.5, 4], \"target\": 10}", "2.5*4")));
}

START_TEST(the_task_states_a_puzzle_that_its_answer_solves) {
    TaskSpec task = {TASK_COUNTDOWN, _i};
    for (uint64_t i = 0; i < 100; i++) {
        TaskPrompt made;
        task_make(&task, random_at(1, i), 0, &made);
        const char *numbers = strstr(made.text, "numbers") + strlen("numbers"),
                   *equals = strstr(made.text, " that equals");
        long target = strtol(equals + strlen(" that equals"), NULL, 10);
        char *row =
            string_format("{\"nums\": [%.*s], \"target\": %ld}", (int)(equals - numbers), numbers, target);
        char *bare = string_format("<answer>%ld</answer>", target);
        Attempt right = attempt_of(made.answer, made.answer), wrong = attempt_of(bare, made.answer);
        ck_assert_msg(score_countdown(row, made.answer) == 1, "%s %s", made.text, made.answer);
        ck_assert(task_score(&task, &right) == 1 && task_score(&task, &wrong) == 0);
        free(bare);
        free(row);
        task_prompt_free(&made);
    }
}

int main(void) {
    TCase *tests = tcase_create("arithmetic");
    tcase_add_loop_test(tests, the_calculator_follows_python, 0, LENGTH(sums));
    tcase_add_loop_test(tests, the_calculator_says_what_is_wrong, 0, LENGTH(mistakes));
    tcase_add_test(tests, the_calculator_has_limits);
    tcase_add_loop_test(tests, countdown_wants_each_number_once, 0, LENGTH(tries));
    tcase_add_test(tests, countdown_reads_the_usual_rows);
    tcase_add_loop_test(tests, the_task_states_a_puzzle_that_its_answer_solves, COUNTDOWN_MIN_MADE,
                        COUNTDOWN_MAX_MADE + 1);
    return suite_run("arithmetic", tests);
}
