// Where the rewards look for an answer, in the completion and in the row.
#include "base/buffer.h"
#include "base/memory.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

typedef struct {
    const char *completion, *answer;
    bool is_right;
} Case;

static void check(Case example) {
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, example.completion, example.answer) == example.is_right,
                  "%s against %s", example.completion, example.answer);
}

static const Case headings[] = {
    {"#### Part 3: the sum\nWe get 2 + 9 = 11, so 11 in all.", "11", true},
    {"\\boxed{11}\n\n#### Why it works\nAll 3 cases agree.", "11", true},
    {"#### 2. Count\nThere are 11.", "2", false},
    {"#### 2. Count", "2", false},
    {"#### 3 Cases\nWe get 11.", "3", false},
    {"#### 2.1 Setup\nWe get 11.", "2.1", false},
    {"#### 11\n#### Notes\nIt took 3 steps", "11", true},
    {"#### Final Answer\n11", "11", true},
    {"It holds.\n#### Yes", "Because.\n#### yes", true},
    {"\\boxed{\\text{east}}\n\n#### Check", "east", true},
};

START_TEST(a_heading_is_no_mark) {
    for (size_t i = 0; i < LENGTH(headings); i++)
        check(headings[i]);
}

static const Case boxes[] = {
    {"\\boxed{2}, \\boxed{6} and \\boxed{5}", "2, 5, 6", true},
    {"$x = \\boxed{2}$ and $y = \\boxed{6}$", "x=2, y=6", true},
    {"\\boxed{2} or \\boxed{6}", "6", false},
    {"\\boxed{2}\n\\boxed{6}", "6", false},
    {"\\boxed{2}. Or maybe \\boxed{6}.", "6", false},
    {"\\boxed{2 \\text{ or } \\boxed{6}}", "6", false},
    {"\\boxed{\\boxed{6}}", "6", true},
    {"We get \\boxed{2}, so the total is \\boxed{6}.", "6", true},
    {"\\boxed{6}\n\n**Final Answer**\n\\boxed{6}", "6", true},
    {"\\boxed{\\frac12} or \\boxed{0.5}", "0.5", true},
    {"\\boxed{2} and \\boxed{2}", "2, 2", true},
    {"\\boxed{6, 2}", "The roots are $\\boxed{2}$ and $\\boxed{6}$.", true},
    {"\\boxed{6}", "The roots are $\\boxed{2}$ and $\\boxed{6}$.", false},
    {"\\boxed{6}. Wait, the answer is 7.", "6", false},
    {"\\boxed{6}. This answer is 3 more than before.", "6", true},
    {"\\boxed{6}\n\n(If we round up, the answer is 7.)", "6", true},
    {"\\boxed{6}\n\n(If we round up, the answer is 7.)", "7", false},
    {"\\boxed{6}\n\nQuestion: And 3 + 4?\nAnswer: 7", "6", true},
    {"\\boxed{2} with tax, otherwise \\boxed{6}", "6", false},
    {"\\boxed{72", "72", false},
};

START_TEST(neighbouring_boxes_are_one_answer) {
    for (size_t i = 0; i < LENGTH(boxes); i++)
        check(boxes[i]);
}

static const Case statements[] = {
    {"Answer: $5\\sqrt{7}$", "5\\sqrt7", true},
    {"Answer: $5\\sqrt{7}$", "7", false},
    {"Answer: 5\\sqrt{7}", "5", false},
    {"Answer: √7", "7", false},
    {"Answer: 6 pi", "6", false},
    {"Answer: 3 i", "3", false},
    {"Answer: 2xy", "2", false},
    {"Answer: > 3", "3", false},
    {"Answer: |-3|", "-3", false},
    {"Answer: 7.5 x 10^21", "7.5e21", true},
    {"**Answer:** 1 4/5 cups", "1.8", true},
    {"<answer> 11 </answer> in 2 steps", "11", true},
    {"The answer is **11** apples.\n\nAsk me 1 more!", "11", true},
    {"The answer is 11, because 2+9=11 and there are 2 boxes", "11", true},
    {"Final Answer: The largest $k$ is 11. It took 2 steps.", "11", true},
    {"The answer is found by adding 2 and 9, for a total of 11.", "11", true},
    {"Answer: Ann has 2 pens. Bo has 9. They have 11.", "11", true},
    {"Answer: 18 / 2 = 9 pens for Bo.\n2 + 9 = 11 pens", "11", true},
    {"Answer:\n1. Add 2.\n2. That makes 11", "11", true},
    {"The final answer is 3 boxes * 4 pens = 12 pens", "12", true},
    {"The answer is (C).", "C", true},
    {"The answer is east because 3 > 2.", "\\text{east}", true},
    {"The answer is C or D.", "C", false},
    {"The answer is 11 apples or 12 apples", "11", false},
    {"The answer is 11 apples or 12 apples", "12", false},
    {"Answer: 0 \\text{ or } 1", "1", false},
    {"Answer: 1 2 3 4", "1", false},
    {"Answer: 2\nAnswer: 6", "2", false},
    {"The answer is not 11.", "11", false},
    {"The answer is less than 11.", "11", false},
    {"The answer is the square root of 11.", "11", false},
    {"The answer is 11 and a half.", "11", false},
    {"The answer is 11 out of 12.", "11", false},
    {"The answer is negative 11.", "11", false},
    {"The answer is negative 11.", "-11", true},
    {"Answer: –11", "11", false},
    {"Answer: 5θ", "5", false},
    {"Answer: 5⅛", "5", false},
    {"Answer: 5万", "5", false},
    {"Answer: 5!", "5", false},
    {"Answer: 5!", "120", true},
    {"So the answer is 5!", "5", true},
    {"{\"answer\": 11, \"confidence\": 0.9}", "11", true},
    {"The correct option is (C).", "C", true},
};

START_TEST(a_stated_answer_is_taken_whole) {
    for (size_t i = 0; i < LENGTH(statements); i++)
        check(statements[i]);
}

static const Case last_values[] = {
    {"The volume is $4^3$", "3", false},
    {"The volume is 7 cm^3", "7", true},
    {"The area is 86 inches^2.", "86", true},
    {"It falls at 9.8 m/s².", "9.8", true},
    {"She pays $5 for lunch and $6 for tea, so $11 in all.", "11", true},
    {"She earns 9 * 2 = $<<9*2=18>>18 a day.", "18", true},
    {"3 x 4 = 12 apples", "12", true},
    {"It costs $8/hr.", "8", true},
    {"He gets **$1,234.50**.", "1234.5", true},
    {"Il reste 3,25 euros.", "3.25", true},
    {"答案是72。", "72", true},
    {"After day 3, 12 remain.", "12", true},
    {"Left:\n- 5 apples", "5", true},
    {"(That makes 72 apples)", "72", true},
    {"That is 25 percent of them.", "0.25", true},
    {"There are $12$ pairs $(a,b)$.", "12", true},
    {"So\n\\[\nx = 3+5 = 8.\n\\]", "8", true},
    {"\\begin{align*} x &= 3+5 \\\\ &= 8 \\end{align*}", "8", true},
    {"The roots are $1$, $2$ and $-4$.", "-4, 1, 2", true},
    {"So $2x+1 = 7$.", "7", false},
    {"What is 48 + 24?", "72", false},
    {"It could be 4, 5, 6, 7, 8", "8", false},
    {"It is between 7 and 8.", "8", false},
    {"1 2 3 4 5 6 7 8", "8", false},
    {"That is 5 squared.", "5", false},
    {"So x <= 3.", "3", false},
    {"He pays **$64** for the 16 cups.", "64", true},
    {"He pays **$64** for the 16 cups.", "16", false},
    {"**3 days** cost 9. Then 4 days cost 12.", "12", true},
    {"It takes 160 minutes (2 hours and 40 minutes).", "160", true},
    {"It takes 160 minutes (2 hours and 40 minutes).", "40", false},
    {"That is 2 red and 9 blue, or 2+9 = 11 pens", "11", true},
};

START_TEST(the_last_value_is_taken_whole) {
    for (size_t i = 0; i < LENGTH(last_values); i++)
        check(last_values[i]);
}

static const Case lists[] = {
    {"\\boxed{11}", "[\"11\"]", true},
    {"\\boxed{11}", "[11]", true},
    {"\\boxed{0.25}", "[\"$\\\\frac{1}{4}$\"]", true},
    {"\\boxed{6, 2}", "[\"2\", \"6\"]", true},
    {"\\boxed{2}", "[\"2\", \"6\"]", false},
    {"\\boxed{0.5}", "[\"1/2\", \"0.5\"]", true},
    {"\\boxed{[2,6]}", "[2, 6]", true},
    {"\\boxed{2}", "[2, 6]", false},
    {"\\boxed{6, 2, 5}", "[2, 5, 6]", true},
    {"\\boxed{[6, 2, 5]}", "[2, 5, 6]", false},
};

START_TEST(a_list_holds_the_parts_of_an_answer) {
    for (size_t i = 0; i < LENGTH(lists); i++)
        check(lists[i]);
}

static double score_after(RewardSpec spec, const char *prompt, const char *completion, const char *answer) {
    Attempt attempt = attempt_of(completion, answer);
    attempt.prompt = prompt;
    attempt.prompt_size = strlen(prompt);
    json_t *row = json_pack("{s:[ii], s:i}", "nums", 2, 3, "target", 6);
    attempt.row = row;
    double score = score_attempt(spec, attempt);
    json_decref(row);
    return score;
}

START_TEST(the_question_is_not_its_answer) {
    RewardSpec spec = {REWARD_MATH};
    ck_assert(score_after(spec, "How many subsets have 10 things?", "\\boxed{2^{10}}", "1024") == 1);
    ck_assert(score_after(spec, "Compute $2^{10}$.", "\\boxed{2^{10}}", "1024") == 0);
    ck_assert(score_after(spec, "Compute $\\dbinom{8}{4}$.", "\\boxed{\\binom {8}{4}}", "70") == 0);
    ck_assert(score_after(spec, "Compute $2^{10}$.", "\\boxed{2^{10} = 1024}", "1024") == 1);
}

START_TEST(a_question_may_count_in_millions) {
    RewardSpec spec = {REWARD_MATH};
    const char *question = "Of $9 million, $5 million go. What is left?";
    ck_assert(score_after(spec, question, "\\boxed{\\$4 \\text{ million}}", "4") == 1);
    ck_assert(score_after(spec, question, "That leaves $4 million.", "4000000") == 1);
    ck_assert(score_after(spec, question, "That leaves $4 billion.", "4") == 0);
}

#define ANALYSIS "<|channel|>analysis<|message|>"
#define FINAL "<|channel|>final<|message|>"
#define NEXT "<|end|><|start|>assistant"

static const struct {
    const char *prompt, *before, *after;
    bool counts;
} reasonings[] = {
    {"Q", "<think>7?</think>\n\n", "", true},
    {"Q", "", "<think>7?</think>", true},
    {"Q", "<think>", "", false},
    {"Q", "<think>", "</think>", false},
    {"Q", "<think>a</think><think>", "", false},
    {"Q", "", "</think>", false},
    {"Q", "\\boxed{7}</think>", "", true},
    {"Q<think>\n", "", "", false},
    {"Q<think>\n", "", "</think>No idea.", false},
    {"Q<think>\n", "\\boxed{7}</think>", "", true},
    {"Q<think>\n\n</think>\n\n", "", "", true},
    {"Open with <think>. Q", "", "", true},
    {"Q", "[THINK]\\boxed{7}[/THINK]", "", true},
    {"Q", "[THINK]", "", false},
    {"Q", "[THINK]", "[/THINK]No idea.", false},
    {"Q", ANALYSIS "\\boxed{7}" NEXT FINAL, "", true},
    {"Q", FINAL, NEXT ANALYSIS "\\boxed{7}", true},
    {"Q", ANALYSIS, "", false},
    {"Q", ANALYSIS, NEXT FINAL "No idea.", false},
    {"Q", ANALYSIS, NEXT "<|channel|>final", false},
    {"Q", "<|channel|>commentary<|message|>", "", false},
    {"Q" NEXT ANALYSIS "So", "", "", false},
    {"Q" NEXT ANALYSIS "So", "\\boxed{7}" NEXT FINAL, "", true},
    {"Q" NEXT ANALYSIS "So" NEXT FINAL, "", "", true},
};

START_TEST(reasoning_holds_no_answer) {
    static const struct {
        RewardSpec spec;
        const char *reply;
    } rewards[] = {{{REWARD_MATH}, "\\boxed{6}"},
                   {{REWARD_MATH}, "It is 6."},
                   {{REWARD_EXACT}, "6"},
                   {{REWARD_EXACT, .pattern = "<a>(.*?)</a>"}, "<a>6</a>"},
                   {{REWARD_COUNTDOWN}, "<answer>2 * 3</answer>"}};
    for (size_t i = 0; i < LENGTH(rewards); i++) {
        char *text = string_format("%s%s%s", reasonings[_i].before, rewards[i].reply, reasonings[_i].after);
        ck_assert_msg(score_after(rewards[i].spec, reasonings[_i].prompt, text, "6") == reasonings[_i].counts,
                      "%s after %s", text, reasonings[_i].prompt);
        free(text);
    }
}

START_TEST(a_pattern_that_names_the_tags_sees_the_reasoning) {
    RewardSpec spec = {REWARD_EXACT, .pattern = "(?s)</think>(.*)"};
    ck_assert(score_of(spec, "<think>Lima?</think>Quito", "Quito") == 1);
    ck_assert(score_of(spec, "Quito", "Quito") == 0);
    spec.pattern = "\\[/THINK\\](.*)";
    ck_assert(score_of(spec, "[THINK]Lima?[/THINK]Quito", "Quito") == 1);
    spec.pattern = "<\\|channel\\|>analysis<\\|message\\|>(\\w+)";
    ck_assert(score_of(spec, ANALYSIS "Quito" NEXT FINAL "Lima", "Quito") == 1);
}

START_TEST(exact_takes_any_text_of_a_list) {
    RewardSpec spec = {REWARD_EXACT};
    const char *answer = "[\"Mumbai\", \"Bombay\"]";
    ck_assert(score_of(spec, "Bombay", answer) == 1 && score_of(spec, answer, answer) == 1);
    ck_assert(score_of(spec, "Delhi", answer) == 0);
    ck_assert(score_of(spec, "7", "[7]") == 1 && score_of(spec, "7", "[7, 8]") == 0);
}

START_TEST(a_model_that_repeats_itself_earns_nothing) {
    static const char *const pieces[] = {"(",       "{",    "$",    "\\(", "\\boxed{",       "\\boxed{1}",
                                         "#### a ", "<",    "1, ",  "1 ",  "the answer is ", "<think",
                                         "x^{",     "\n\n", "9999!"};
    for (size_t i = 0; i < LENGTH(pieces); i++) {
        Buffer text = {0};
        while (text.size < 50000)
            buffer_append_text(&text, pieces[i]);
        check((Case){text.data, "7", false});
        check((Case){text.data, "east", false});
        buffer_free(&text);
    }
}

int main(void) {
    TCase *tests = tcase_create("answers");
    tcase_add_test(tests, a_heading_is_no_mark);
    tcase_add_test(tests, neighbouring_boxes_are_one_answer);
    tcase_add_test(tests, a_stated_answer_is_taken_whole);
    tcase_add_test(tests, the_last_value_is_taken_whole);
    tcase_add_test(tests, a_list_holds_the_parts_of_an_answer);
    tcase_add_test(tests, the_question_is_not_its_answer);
    tcase_add_test(tests, a_question_may_count_in_millions);
    tcase_add_loop_test(tests, reasoning_holds_no_answer, 0, LENGTH(reasonings));
    tcase_add_test(tests, a_pattern_that_names_the_tags_sees_the_reasoning);
    tcase_add_test(tests, exact_takes_any_text_of_a_list);
    tcase_add_test(tests, a_model_that_repeats_itself_earns_nothing);
    return suite_run("answers", tests);
}
