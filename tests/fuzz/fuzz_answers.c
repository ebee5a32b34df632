// What the built-in rewards and tools read. Parts: a completion, the row's answer, the row.
// No code is run: of the code reward, only the readers are here.
#include "envs/builtin/arithmetic.h"
#include "envs/builtin/code.h"
#include "envs/builtin/countdown.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/marks.h"
#include "envs/builtin/math/unmarked.h"
#include "envs/rewards.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

// A copy of just that size, so that a sanitizer sees any read past either end.
static TextSpan copy_of(FuzzBytes bytes) {
    char *copy = CLONE(char, bytes.data, bytes.size);
    return (TextSpan){copy, copy + bytes.size};
}

static void check_within(TextSpan part, TextSpan whole) {
    REQUIRE(whole.start <= part.start && part.start <= part.end && part.end <= whole.end);
}

static void read_completion(TextSpan completion) {
    TextSpan found;
    Marked marked;
    for (int i = 0; marks_find(completion, true, &marked) && i < marked.count; i++)
        check_within(marked.parts[i], completion);
    if (unmarked_find(completion, (AnswerKind){.has_digits = true}, &found))
        check_within(found, completion);
    check_within(code_find(completion), completion);
    Quantity value;
    Error error;
    if (arithmetic_evaluate(completion, &value, &error))
        REQUIRE(isfinite(value.real) && value.exact.denominator >= 0);
}

static void score(RewardSpec spec, TaskSpec task, const Attempt *attempt) {
    Error error;
    Reward *reward = reward_create(&spec, &task, &error);
    REQUIRE(reward);
    double value = reward_score(reward, attempt);
    REQUIRE(value == 0 || value == 1 || !rewards_check_row(&spec, 1, attempt->row, &error));
    reward_free(reward);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size);
    TextSpan completion = copy_of(fuzz_part(&rest)), answer = copy_of(fuzz_part(&rest));
    json_t *row = json_loadb(rest.data, rest.size, JSON_ALLOW_NUL, NULL);
    Attempt attempt = {.completion = completion.start,
                       .completion_size = span_size(completion),
                       .answer = answer.start,
                       .answer_size = span_size(answer),
                       .row = row};
    read_completion(completion);
    answer_equal(completion, answer);
    score((RewardSpec){REWARD_MATH}, (TaskSpec){0}, &attempt);
    score((RewardSpec){REWARD_EXACT, .ignore_case = true}, (TaskSpec){0}, &attempt);
    score((RewardSpec){REWARD_COUNTDOWN}, (TaskSpec){0}, &attempt);
    score((RewardSpec){REWARD_COUNTDOWN}, (TaskSpec){TASK_COUNTDOWN, 3}, &attempt);
    Error error;
    if (json_is_object(row))
        json_decref(code_read_tests(row, NULL, &error));
    json_decref(row);
    free((char *)completion.start);
    free((char *)answer.start);
    return 0;
}
