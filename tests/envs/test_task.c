#include "envs/task.h"

#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

START_TEST(answers_are_the_digits_reversed_or_sorted) {
    int seen[10] = {0};
    for (uint64_t key = 0; key < 200; key++) {
        TaskPrompt reversed, sorted;
        task_make(&(TaskSpec){TASK_REVERSE, 5}, key, 0, &reversed);
        task_make(&(TaskSpec){TASK_SORT, 5}, key, 0, &sorted);
        ck_assert_str_eq(reversed.text, sorted.text);
        ck_assert_str_eq(reversed.text + strspn(reversed.text, "0123456789"), "=");
        ck_assert(strlen(reversed.text) == 6 && strlen(reversed.answer) == 5 && !reversed.ids);
        int balance[10] = {0};
        for (int i = 0; i < 5; i++) {
            ck_assert(reversed.answer[i] == reversed.text[4 - i]);
            ck_assert(i == 0 || sorted.answer[i - 1] <= sorted.answer[i]);
            balance[sorted.text[i] - '0']++;
            balance[sorted.answer[i] - '0']--;
            seen[sorted.text[i] - '0']++;
        }
        ck_assert_mem_eq(balance, (int[10]){0}, sizeof balance);
        task_prompt_free(&reversed);
        task_prompt_free(&sorted);
    }
    for (int digit = 0; digit < 10; digit++)
        ck_assert_int_gt(seen[digit], 60);
}

static double digits_score(const char *completion) {
    Attempt attempt = attempt_of(completion, "183");
    return task_score(&(TaskSpec){TASK_REVERSE, 3}, &attempt);
}

START_TEST(the_score_counts_right_places_over_the_longer_text) {
    ck_assert(digits_score("183") == 1);
    ck_assert(digits_score("193") == 2.0 / 3);
    ck_assert(digits_score("1") == 1.0 / 3);
    ck_assert(digits_score("183000") == 0.5);
    ck_assert(digits_score("831") == 0);
    ck_assert(digits_score("") == 0);
}

START_TEST(random_gives_ids_and_spread_scores) {
    const TaskSpec task = {TASK_RANDOM, 16};
    double low = 1, high = 0;
    for (uint64_t key = 0; key < 200; key++) {
        TaskPrompt prompt, again;
        task_make(&task, key, 7, &prompt);
        task_make(&task, key, 7, &again);
        ck_assert(prompt.id_count == 16 && !prompt.text && !prompt.answer);
        ck_assert_mem_eq(prompt.ids, again.ids, 16 * sizeof(int32_t));
        for (int i = 0; i < 16; i++)
            ck_assert(prompt.ids[i] >= 0 && prompt.ids[i] < 7);
        double score = task_score(&task, &(Attempt){.completion_ids = prompt.ids, .completion_count = 16});
        low = score < low ? score : low;
        high = score > high ? score : high;
        task_prompt_free(&prompt);
        task_prompt_free(&again);
    }
    ck_assert(low >= 0 && low < 0.1 && high > 0.9 && high < 1);
}

int main(void) {
    TCase *tests = tcase_create("task");
    tcase_add_test(tests, answers_are_the_digits_reversed_or_sorted);
    tcase_add_test(tests, the_score_counts_right_places_over_the_longer_text);
    tcase_add_test(tests, random_gives_ids_and_spread_scores);
    return suite_run("task", tests);
}
