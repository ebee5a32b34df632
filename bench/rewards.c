// Calls a second of CPU time that each built-in reward allows, on completions of about 2,000 bytes, and the
// calls a second by the clock of the code reward. Usage: bench_rewards
#include "envs/rewards.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { WORKING_LINES = 25 };

static const char WORKING[] =
    "She sells $\\frac{48}{2} = 24$ clips in May, so 48 + 24 = 72 are sold altogether.\n";

static const struct {
    const char *label;
    RewardSpec spec;
    const char *ending, *answer, *row;
} CASES[] = {
    {"math, ####", {REWARD_MATH}, "#### 1,072", "1072"},
    {"math, no mark", {REWARD_MATH}, "So it is 1,072.", "1072"},
    {"math, a formula", {REWARD_MATH}, "\\boxed{\\dfrac{1 + \\sqrt{12}}{2}}", "\\frac12 + \\sqrt3"},
    {"math, intervals",
     {REWARD_MATH},
     "\\boxed{(1.5, \\infty) \\cup (-\\infty, \\pi/4]}",
     "\\left(-\\infty, \\frac{\\pi}{4}\\right] \\cup \\left(\\frac32, \\infty\\right)"},
    {"regex", {REWARD_REGEX, .pattern = "#### \\d+$"}, "#### 72", ""},
    {"exact",
     {REWARD_EXACT, .pattern = "<answer>(.*)</answer>", .ignore_case = true},
     "<answer>Oslo</answer>",
     "oslo"},
    {"countdown",
     {REWARD_COUNTDOWN},
     "<answer>8 / (3 - 8 / 3)</answer>",
     "",
     "{\"nums\": [3, 3, 8, 8], \"target\": 24}"},
    {"code",
     {REWARD_CODE, .sandbox = {.cpu_seconds = 10, .memory_mb = 1024, .processes = 8, .output_kb = 1024}},
     "```python\ndef f(x): return x + 1\n```",
     "",
     "{\"tests\": \"assert f(1) == 2\"}"},
};

static double cpu_now(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static double calls_a_second(Reward *reward, const Attempt *attempt, int batch, double (*now)(void)) {
    double start = now();
    int calls = 0;
    for (; now() - start < 0.5; calls += batch)
        for (int i = 0; i < batch; i++)
            REQUIRE(reward_score(reward, attempt) == 1);
    return calls / (now() - start);
}

static void measure(size_t index, Reward *reward) {
    Buffer text = {0};
    for (int line = 0; line < WORKING_LINES; line++)
        buffer_append_text(&text, WORKING);
    buffer_append_text(&text, CASES[index].ending);
    json_t *row = CASES[index].row ? json_loads(CASES[index].row, 0, NULL) : NULL;
    Attempt attempt = {.completion = text.data,
                       .completion_size = text.size,
                       .answer = CASES[index].answer,
                       .answer_size = strlen(CASES[index].answer),
                       .row = row};
    bool in_children = CASES[index].spec.type == REWARD_CODE;
    printf("%-16s %9.0f calls/s\n", CASES[index].label,
           in_children ? calls_a_second(reward, &attempt, 1, clock_now)
                       : calls_a_second(reward, &attempt, 1000, cpu_now));
    json_decref(row);
    buffer_free(&text);
}

int main(void) {
    for (size_t i = 0; i < LENGTH(CASES); i++) {
        Error error;
        Reward *reward = reward_create(&CASES[i].spec, &(TaskSpec){0}, &error);
        if (!reward) {
            printf("%-16s %s\n", CASES[i].label, error.message);
            continue;
        }
        measure(i, reward);
        reward_free(reward);
    }
    return EXIT_DONE;
}
