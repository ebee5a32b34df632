#include "envs/rewards.h"

#include "base/integers.h"
#include "base/memory.h"
#include "envs/builtin/code.h"
#include "envs/builtin/countdown.h"
#include "envs/builtin/math/answer.h"
#include "envs/builtin/pattern.h"
#include "envs/builtin/reply.h"

#include <math.h>
#include <utf8proc.h>

const char *const reward_type_names[] = {"math",      "regex",       "task",   "exact", "length",
                                         "countdown", "code",        "python", "http",  "program",
                                         "plugin",    "environment", NULL};

struct Reward {
    RewardSpec spec;
    TaskSpec task;
    Pattern *pattern;
    Sandbox *sandbox;
    Error trouble; // of the code reward
};

bool reward_needs_answer(const RewardSpec *spec) {
    return spec->type == REWARD_MATH || spec->type == REWARD_EXACT;
}

bool reward_needs_row(const RewardSpec *spec) {
    return spec->type == REWARD_COUNTDOWN || spec->type == REWARD_CODE;
}

bool rewards_check_row(const RewardSpec *specs, int32_t count, const json_t *row, Error *error) {
    for (int32_t i = 0; i < count; i++) {
        Countdown puzzle;
        if (specs[i].type == REWARD_COUNTDOWN && !countdown_from_row(&puzzle, row, error))
            return false;
        if (specs[i].type == REWARD_CODE) {
            json_t *tests = code_read_tests(row, specs[i].tests_key, error);
            if (!tests)
                return false;
            json_decref(tests);
        }
    }
    return true;
}

void rewards_add_keys(const RewardSpec *specs, int32_t count, RowKeys *keys) {
    for (int32_t i = 0; i < count; i++) {
        if (specs[i].type == REWARD_COUNTDOWN)
            countdown_add_keys(keys);
        if (specs[i].type == REWARD_CODE)
            code_add_keys(keys, specs[i].tests_key);
    }
}

static bool check_suits_task(const RewardSpec *spec, TaskKind task, Error *error) {
    const char *type = reward_type_names[spec->type];
    if (task == TASK_NONE)
        return spec->type != REWARD_TASK || error_set(error, "a task reward needs the job to have a task");
    if (reward_needs_answer(spec) && task == TASK_RANDOM)
        return error_set(error, "%s %s reward needs answers, and the task random has none",
                         spec->type == REWARD_EXACT ? "an" : "a", type);
    return !reward_needs_row(spec) || (spec->type == REWARD_COUNTDOWN && task == TASK_COUNTDOWN) ||
           error_set(error, "a %s reward needs rows of data, and the task %s has none", type,
                     task_names[task]);
}

bool reward_check(const RewardSpec *spec, const TaskSpec *task, Error *error) {
    if (spec->type == REWARD_REGEX && (!spec->pattern || !*spec->pattern))
        return error_set(error, "a regex reward needs a pattern; quote one that begins with #");
    if (spec->pattern) {
        Pattern *pattern = pattern_compile(spec->pattern, error);
        if (!pattern)
            return false;
        pattern_free(pattern);
    }
    return check_suits_task(spec, task->kind, error);
}

Reward *reward_create(const RewardSpec *spec, const TaskSpec *task, Error *error) {
    REQUIRE(reward_is_builtin(spec));
    Reward *reward = NEW(Reward, 1);
    *reward = (Reward){*spec, *task};
    if (reward_check(spec, task, error) &&
        (!spec->pattern || (reward->pattern = pattern_compile(spec->pattern, error))) &&
        (spec->type != REWARD_CODE || (reward->sandbox = sandbox_open(&spec->sandbox, error))))
        return reward;
    reward_free(reward);
    return NULL;
}

void reward_free(Reward *reward) {
    pattern_free(reward->pattern);
    sandbox_close(reward->sandbox);
    free(reward);
}

static double score_of_match(Match match) {
    return match == MATCH_GAVE_UP ? NAN : (double)(match == MATCH_FOUND);
}

static bool same_bytes(TextSpan a, TextSpan b) {
    return span_size(a) == span_size(b) && memcmp(a.start, b.start, span_size(a)) == 0;
}

// Text that is not UTF-8 equals only itself.
static bool same_in_any_case(TextSpan a, TextSpan b) {
    TextSpan texts[2] = {a, b};
    utf8proc_uint8_t *folded[2] = {0};
    for (int i = 0; i < 2; i++) {
        utf8proc_ssize_t size =
            utf8proc_map((const utf8proc_uint8_t *)texts[i].start, (utf8proc_ssize_t)span_size(texts[i]),
                         &folded[i], UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE);
        if (size >= 0)
            texts[i] = span_of((const char *)folded[i], (size_t)size);
    }
    bool same = same_bytes(texts[0], texts[1]);
    free(folded[0]);
    free(folded[1]);
    return same;
}

static double score_exact(const Reward *reward, TextSpan completion, TextSpan answer) {
    TextSpan given = completion;
    Match match = reward->pattern ? pattern_find_last(reward->pattern, completion, &given) : MATCH_FOUND;
    if (match != MATCH_FOUND)
        return score_of_match(match);
    bool (*same)(TextSpan, TextSpan) = reward->spec.ignore_case ? same_in_any_case : same_bytes;
    bool found = same(span_trim(given), span_trim(answer));
    json_t *names = answer_list(answer);
    for (size_t i = 0; !found && i < json_array_size(names); i++)
        found = same(span_trim(given), span_trim(span_of_json(json_array_get(names, i))));
    json_decref(names);
    return found;
}

static double score_length(const Reward *reward, const Attempt *attempt) {
    int32_t limit = attempt->max_new_tokens;
    int32_t buffer = reward->spec.buffer_tokens > 0 ? reward->spec.buffer_tokens : LARGER(limit / 5, 1);
    int32_t over = SMALLER(attempt->completion_count, limit) - (limit - buffer);
    return over > 0 ? -(double)over / buffer : 0;
}

static double score_countdown(const Reward *reward, TextSpan completion, const Attempt *attempt) {
    if (reward->task.kind == TASK_COUNTDOWN)
        return task_score(&reward->task, attempt);
    Countdown puzzle;
    Error ignored;
    return countdown_from_row(&puzzle, attempt->row, &ignored)
               ? (double)countdown_is_solved(&puzzle, completion)
               : NAN;
}

bool reward_needs_reasoning_tags(const RewardSpec *spec, TaskKind task) {
    return spec->type == REWARD_MATH || spec->type == REWARD_EXACT || spec->type == REWARD_COUNTDOWN ||
           spec->type == REWARD_CODE || (spec->type == REWARD_TASK && task == TASK_COUNTDOWN);
}

// A pattern that names the tags reads the reasoning itself.
static bool skips_reasoning(const Reward *reward) {
    const RewardSpec *spec = &reward->spec;
    const char *pattern = spec->pattern ? spec->pattern : "";
    return reward_needs_reasoning_tags(spec, reward->task.kind) && !strstr(pattern, "think>") &&
           !strstr(pattern, "THINK\\]") && !strstr(pattern, "\\|channel");
}

static double score_attempt(Reward *reward, const Attempt *attempt) {
    TextSpan completion = span_of(attempt->completion, attempt->completion_size);
    TextSpan answer = span_of(attempt->answer, attempt->answer_size);
    switch (reward->spec.type) {
    case REWARD_MATH:
        return answer_is_right(completion, answer, span_of(attempt->prompt, attempt->prompt_size),
                               reward->spec.strict);
    case REWARD_REGEX:
        return score_of_match(pattern_search(reward->pattern, completion));
    case REWARD_EXACT:
        return score_exact(reward, completion, answer);
    case REWARD_LENGTH:
        return score_length(reward, attempt);
    case REWARD_COUNTDOWN:
        return score_countdown(reward, completion, attempt);
    case REWARD_CODE:
        return code_score(reward->sandbox, attempt, reward->spec.tests_key, &reward->trouble);
    default:
        REQUIRE(reward->spec.type == REWARD_TASK);
        return task_score(&reward->task, attempt);
    }
}

double reward_score(Reward *reward, const Attempt *attempt) {
    Buffer storage = {0};
    Attempt read = *attempt;
    if (skips_reasoning(reward)) {
        TextSpan reply = reply_of(attempt, &storage);
        read.completion = reply.start;
        read.completion_size = span_size(reply);
    }
    double score = score_attempt(reward, &read);
    buffer_free(&storage);
    return score;
}

const char *reward_trouble(const Reward *reward) {
    if (reward->pattern)
        return "its pattern backtracks too much: the match ran into its limit on steps or memory. Avoid a "
               "repeat within a repeat, as in (a+)+";
    return reward->sandbox ? reward->trouble.message : "it could not score the sample";
}
