#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

#include <jansson.h>

static char *folder;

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

START_TEST(math_accepts_each_reference_solution_and_no_neighbour) {
    char *path = path_join(folder, _i ? "train.jsonl" : "test.jsonl");
    Buffer text = {0};
    Error error;
    ck_assert_msg(file_read(path, &text, &error), "%s", error.message);
    int rows = 0;
    char *rest = NULL;
    for (char *line = strtok_r(text.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest), rows++) {
        json_t *row = json_loads(line, 0, NULL);
        check_solution(json_string_value(json_object_get(row, "answer")));
        json_decref(row);
    }
    ck_assert_int_eq(rows, _i ? 7473 : 1319);
    buffer_free(&text);
    free(path);
}

int main(void) {
    const char *data = getenv("BATON_TEST_DATA");
    folder = path_join(data ? data : "../shared/data", "gsm8k");
    if (!folder_exists(folder)) {
        log_info("no public test data: set BATON_TEST_DATA");
        return EXIT_SKIPPED;
    }
    TCase *tests = tcase_create("gsm8k");
    tcase_add_loop_test(tests, math_accepts_each_reference_solution_and_no_neighbour, 0, 2);
    return suite_run("gsm8k", tests);
}
