#include "base/log.h"
#include "base/memory.h"
#include "envs/sandbox/sandbox.h"
#include "tests/envs/attempts.h"
#include "tests/envs/public_data.h"
#include "tests/support/suite.h"

enum { PROBLEMS = 974, SHARES = 10 };

static double score(Reward *reward, const json_t *solved, const json_t *tested) {
    char *completion =
        string_format("Here it is.\n```python\n%s\n```", json_string_value(json_object_get(solved, "code")));
    Attempt attempt = attempt_of(completion, "");
    attempt.row = tested;
    double value = reward_score(reward, &attempt);
    free(completion);
    return value;
}

START_TEST(code_passes_the_reference_solutions) {
    RewardSpec spec = {REWARD_CODE,
                       .sandbox = {.cpu_seconds = 100, .memory_mb = 1024, .processes = 8, .output_kb = 1024}};
    Error error;
    Reward *reward = reward_create(&spec, &(TaskSpec){0}, &error);
    ck_assert_msg(reward, "%s", error.message);
    json_t *rows = public_rows("mbpp/mbpp.jsonl");
    ck_assert_uint_eq(json_array_size(rows), PROBLEMS);
    // The first share has both problems that come with code to set their tests up.
    for (size_t i = (size_t)(6 + _i) % SHARES; i < PROBLEMS; i += SHARES)
        ck_assert_msg(score(reward, json_array_get(rows, i), json_array_get(rows, i)) == 1, "task %zu",
                      i + 1);
    ck_assert(score(reward, json_array_get(rows, 0), json_array_get(rows, 1)) == 0);
    json_decref(rows);
    reward_free(reward);
}

int main(void) {
    Error error;
    if (!public_data_has("mbpp"))
        return EXIT_SKIPPED;
    if (!sandbox_check(NULL, &error)) {
        log_info("%s", error.message);
        return EXIT_SKIPPED;
    }
    TCase *tests = tcase_create("mbpp");
    tcase_add_loop_test(tests, code_passes_the_reference_solutions, 0, wants_long_tests() ? SHARES : 1);
    return suite_run("mbpp", tests);
}
