// Built-in tasks, which make their own prompts and need no data.
#pragma once

#include "base/fail.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    TASK_NONE,
    TASK_REVERSE,   // "381=" is answered by "183"
    TASK_SORT,      // "381=" is answered by "138"
    TASK_RANDOM,    // random ids and a meaningless score, for benchmarks
    TASK_COUNTDOWN, // numbers and a target, in words; the answer is one solution
} TaskKind;

typedef struct {
    TaskKind kind;
    int32_t length; // digits; tokens for TASK_RANDOM; numbers for TASK_COUNTDOWN
} TaskSpec;

// Either `text` and `answer`, or `ids`. The others are NULL.
typedef struct {
    char *text, *answer;
    int32_t *ids; // [id_count]
    int32_t id_count;
} TaskPrompt;

// One completion, as a reward sees it. Texts need not end in a NUL or be whole UTF-8, and may be NULL
// where their size is 0.
typedef struct {
    const char *prompt, *completion, *answer;
    size_t prompt_size, completion_size, answer_size;
    const int32_t *completion_ids; // [completion_count]
    int32_t completion_count;
    int32_t max_new_tokens;
    const json_t *row; // NULL for a task, and unless reward_needs_row
} Attempt;

bool task_check(const TaskSpec *task, Error *error);

// The same key gives the same prompt.
void task_make(const TaskSpec *task, uint64_t key, int32_t vocab, TaskPrompt *out);
void task_prompt_free(TaskPrompt *prompt);

// In [0, 1]. The completion's text should hold no end-of-sequence token.
double task_score(const TaskSpec *task, const Attempt *attempt);

// As a job file spells them, by TaskKind; NULL ends the list.
extern const char *const task_names[];
