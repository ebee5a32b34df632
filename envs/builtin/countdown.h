// Countdown: reach a target with + - * / and brackets, using each of a few numbers once.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/span.h"
#include "text/data/row.h"

#include <jansson.h>
#include <stdint.h>

enum { COUNTDOWN_MAX_NUMBERS = 16, COUNTDOWN_MIN_MADE = 2, COUNTDOWN_MAX_MADE = 8 };

typedef struct {
    int64_t numbers[COUNTDOWN_MAX_NUMBERS]; // in ascending order
    int32_t count;
    int64_t target;
} Countdown;

// From `nums` (or `numbers`) and `target`, at the top of the row or in verl's reward_model.ground_truth.
bool countdown_from_row(Countdown *puzzle, const json_t *row, Error *error);
// Adds the columns that it may read.
void countdown_add_keys(RowKeys *keys);
// The puzzle that an expression solves, if there is one.
bool countdown_from_solution(Countdown *puzzle, TextSpan expression);

bool countdown_is_solved(const Countdown *puzzle, TextSpan completion);

// Appends a puzzle of `count` numbers, in words, and one of its solutions. The same key gives the same
// puzzle.
void countdown_make(uint64_t key, int32_t count, Buffer *prompt, Buffer *solution);
