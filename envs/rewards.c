#include "envs/rewards.h"

#include "base/memory.h"
#include "envs/answer.h"

#include <math.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// Limits on work, unlike those on time, give the same result on every machine.
enum { MATCH_STEPS = 10 * 1000 * 1000, MATCH_HEAP_KIB = 64 * 1024 };

const char *const reward_type_names[] = {"math",    "regex",  "task",        "python", "http",
                                         "program", "plugin", "environment", NULL};

struct Reward {
    RewardType type;
    bool strict;
    TaskSpec task;
    pcre2_code *pattern;
    pcre2_match_data *match;
    pcre2_match_context *limits;
};

bool rewards_need_answer(const RewardSpec *specs, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (specs[i].type == REWARD_MATH)
            return true;
    return false;
}

bool reward_needs_row(const RewardSpec *spec) {
    (void)spec;
    return false;
}

static bool compile(Reward *reward, const char *pattern, Error *error) {
    if (!pattern || !*pattern)
        return error_set(error, "a regex reward needs a pattern; quote one that begins with #");
    int code;
    PCRE2_SIZE offset;
    // A completion may stop in the middle of a character.
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C;
    reward->pattern =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
    if (!reward->pattern) {
        PCRE2_UCHAR cause[256];
        pcre2_get_error_message(code, cause, sizeof cause);
        return error_set(error, "bad pattern \"%.200s\": %s, at offset %zu", pattern, (const char *)cause,
                         offset);
    }
    reward->match = pcre2_match_data_create(1, NULL);
    reward->limits = pcre2_match_context_create(NULL);
    REQUIRE(reward->match && reward->limits);
    pcre2_set_match_limit(reward->limits, MATCH_STEPS);
    pcre2_set_heap_limit(reward->limits, MATCH_HEAP_KIB);
    return true;
}

static bool prepare(Reward *reward, const RewardSpec *spec, Error *error) {
    if (spec->type == REWARD_TASK && reward->task.kind == TASK_NONE)
        return error_set(error, "a task reward needs the job to have a task");
    if (spec->type == REWARD_MATH && reward->task.kind == TASK_RANDOM)
        return error_set(error, "a math reward needs answers, and the task random has none");
    return spec->type != REWARD_REGEX || compile(reward, spec->pattern, error);
}

Reward *reward_create(const RewardSpec *spec, const TaskSpec *task, Error *error) {
    Reward *reward = NEW(Reward, 1);
    *reward = (Reward){.type = spec->type, .strict = spec->strict, .task = *task};
    if (prepare(reward, spec, error))
        return reward;
    reward_free(reward);
    return NULL;
}

void reward_free(Reward *reward) {
    pcre2_match_context_free(reward->limits);
    pcre2_match_data_free(reward->match);
    pcre2_code_free(reward->pattern);
    free(reward);
}

static Span span_of(const char *text, size_t size) {
    const char *start = size ? text : "";
    return (Span){start, start + size};
}

static double score_math(const Reward *reward, Span completion, Span solution) {
    Span given, expected;
    if (!answer_find_marked(solution, &expected))
        expected = solution;
    bool found = answer_find_marked(completion, &given) ||
                 (!reward->strict && answer_find_last_number(completion, &given));
    return found && answer_equal(given, expected);
}

static double score_regex(Reward *reward, Span text) {
    int result = pcre2_match(reward->pattern, (PCRE2_SPTR)text.start, (size_t)(text.end - text.start), 0, 0,
                             reward->match, reward->limits);
    if (result >= 0)
        return 1;
    return result == PCRE2_ERROR_NOMATCH ? 0 : NAN;
}

double reward_score(Reward *reward, const Attempt *attempt) {
    Span completion = span_of(attempt->completion, attempt->completion_size);
    if (reward->type == REWARD_MATH)
        return score_math(reward, completion, span_of(attempt->answer, attempt->answer_size));
    return reward->type == REWARD_REGEX ? score_regex(reward, completion)
                                        : task_score(&reward->task, attempt);
}
