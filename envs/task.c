#include "envs/task.h"

#include "base/integers.h"
#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/countdown.h"

const char *const task_names[] = {"none", "reverse", "sort", "random", "countdown", NULL};

bool task_check(const TaskSpec *task, Error *error) {
    return task->kind != TASK_COUNTDOWN ||
           (task->length >= COUNTDOWN_MIN_MADE && task->length <= COUNTDOWN_MAX_MADE) ||
           error_set(error, "task.length must be from %d to %d for countdown", COUNTDOWN_MIN_MADE,
                     COUNTDOWN_MAX_MADE);
}

static int compare_digits(const void *a, const void *b) {
    return *(const char *)a - *(const char *)b;
}

static void make_digits(const TaskSpec *task, uint64_t key, TaskPrompt *out) {
    size_t length = (size_t)task->length;
    out->text = NEW(char, length + 2);
    out->answer = NEW(char, length + 1);
    for (size_t i = 0; i < length; i++)
        out->text[i] = out->answer[length - 1 - i] = (char)('0' + random_below(random_at(key, i), 10));
    out->text[length] = '=';
    if (task->kind == TASK_SORT)
        qsort(out->answer, length, 1, compare_digits);
}

static void make_ids(const TaskSpec *task, uint64_t key, int32_t vocab, TaskPrompt *out) {
    REQUIRE(vocab > 0);
    out->id_count = task->length;
    out->ids = NEW(int32_t, task->length);
    for (int32_t i = 0; i < task->length; i++)
        out->ids[i] = (int32_t)random_below(random_at(key, (uint64_t)i), (uint64_t)vocab);
}

static void make_countdown(const TaskSpec *task, uint64_t key, TaskPrompt *out) {
    Buffer text = {0}, solution = {0};
    countdown_make(key, task->length, &text, &solution);
    out->text = buffer_take(&text);
    out->answer = buffer_take(&solution);
}

void task_make(const TaskSpec *task, uint64_t key, int32_t vocab, TaskPrompt *out) {
    REQUIRE(task->kind != TASK_NONE && task->length > 0);
    *out = (TaskPrompt){0};
    if (task->kind == TASK_RANDOM)
        make_ids(task, key, vocab, out);
    else if (task->kind == TASK_COUNTDOWN)
        make_countdown(task, key, out);
    else
        make_digits(task, key, out);
}

void task_prompt_free(TaskPrompt *prompt) {
    free(prompt->text);
    free(prompt->answer);
    free(prompt->ids);
    *prompt = (TaskPrompt){0};
}

static double hash_of_ids(const Attempt *attempt) {
    uint64_t hash = random_at(STREAM_TASK, (uint64_t)attempt->completion_count);
    for (int32_t i = 0; i < attempt->completion_count; i++)
        hash = random_at(hash, (uint64_t)attempt->completion_ids[i]);
    return random_unit(hash);
}

static double share_of_right_places(const Attempt *attempt) {
    size_t right = 0, longer = LARGER(attempt->answer_size, attempt->completion_size);
    for (size_t i = 0; i < SMALLER(attempt->answer_size, attempt->completion_size); i++)
        right += attempt->answer[i] == attempt->completion[i];
    return longer ? (double)right / (double)longer : 0;
}

static bool solves_countdown(const Attempt *attempt) {
    Countdown puzzle;
    return countdown_from_solution(&puzzle, span_of(attempt->answer, attempt->answer_size)) &&
           countdown_is_solved(&puzzle, span_of(attempt->completion, attempt->completion_size));
}

double task_score(const TaskSpec *task, const Attempt *attempt) {
    REQUIRE(task->kind != TASK_NONE);
    if (task->kind == TASK_COUNTDOWN)
        return solves_countdown(attempt);
    return task->kind == TASK_RANDOM ? hash_of_ids(attempt) : share_of_right_places(attempt);
}
