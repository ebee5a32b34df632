#include "envs/builtin/countdown.h"

#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/arithmetic.h"
#include "envs/builtin/math/marks.h"
#include "envs/builtin/number.h"

#include <inttypes.h>

static bool add_number(Countdown *puzzle, int64_t number) {
    if (puzzle->count == COUNTDOWN_MAX_NUMBERS)
        return false;
    int32_t at = puzzle->count++;
    for (; at > 0 && puzzle->numbers[at - 1] > number; at--)
        puzzle->numbers[at] = puzzle->numbers[at - 1];
    puzzle->numbers[at] = number;
    return true;
}

// Takes the whole numbers of a text that otherwise holds only `others`.
static bool add_numbers_of(Countdown *puzzle, TextSpan text, const char *others) {
    while (span_size(text) > 0) {
        Rational number;
        if (is_one_of(span_peek(text, 0), others))
            text.start++;
        else if (!number_eat_decimal(&text, DIGITS_PLAIN, &number) || number.denominator != 1 ||
                 !add_number(puzzle, number.numerator))
            return false;
    }
    return true;
}

static bool evaluate_whole(TextSpan expression, int64_t *whole) {
    Quantity value;
    Error ignored;
    if (!arithmetic_evaluate(expression, &value, &ignored) || value.exact.denominator != 1)
        return false;
    *whole = value.exact.numerator;
    return true;
}

// A table's cells are text, and some writers store whole numbers as reals.
static bool read_whole(const json_t *value, int64_t *whole) {
    if (json_is_string(value))
        return evaluate_whole(span_of_json(value), whole);
    double real = json_number_value(value);
    if (!json_is_number(value) || real < -0x1p53 || real > 0x1p53)
        return false;
    *whole = (int64_t)real;
    return (double)*whole == real;
}

static bool read_numbers(Countdown *puzzle, const json_t *list) {
    if (json_is_string(list) && !add_numbers_of(puzzle, span_of_json(list), "[], "))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t number;
        if (!read_whole(json_array_get(list, i), &number) || number < 0 || !add_number(puzzle, number))
            return false;
    }
    return puzzle->count > 0;
}

bool countdown_from_row(Countdown *puzzle, const json_t *row, Error *error) {
    *puzzle = (Countdown){0};
    if (!json_object_get(row, "target") || json_is_null(json_object_get(row, "target")))
        row = json_object_get(json_object_get(row, "reward_model"), "ground_truth");
    if (!read_whole(json_object_get(row, "target"), &puzzle->target))
        return error_set(error, "a countdown reward needs \"target\", a whole number");
    const json_t *list = json_object_get(row, "nums");
    return read_numbers(puzzle, list && !json_is_null(list) ? list : json_object_get(row, "numbers")) ||
           error_set(error, "a countdown reward needs \"nums\", a list of 1 to %d whole numbers from 0 up",
                     COUNTDOWN_MAX_NUMBERS);
}

void countdown_add_keys(RowKeys *keys) {
    static const char *const names[] = {"target", "nums", "numbers", ROW_GROUND_TRUTH_KEY};
    for (size_t i = 0; i < LENGTH(names); i++)
        row_keys_add(keys, names[i]);
}

bool countdown_from_solution(Countdown *puzzle, TextSpan expression) {
    *puzzle = (Countdown){0};
    return add_numbers_of(puzzle, expression, "+-*/() \t\r\n") && !span_find(expression, "**") &&
           !span_find(expression, "//") && evaluate_whole(expression, &puzzle->target);
}

static bool find_tagged(TextSpan text, TextSpan *inside) {
    bool found = false;
    for (const char *close; (close = span_find(text, "</answer>")); text.start = close + 1)
        for (const char *open; (open = span_find((TextSpan){text.start, close}, "<answer>")); found = true) {
            text.start = open + strlen("<answer>");
            *inside = (TextSpan){text.start, close};
        }
    return found;
}

// Models write the operators in several ways.
static void append_plain(Buffer *out, TextSpan text) {
    while (span_size(text) > 0) {
        if (span_eat(&text, "\\times") || span_eat(&text, "\\cdot") || span_eat(&text, "×"))
            buffer_append_text(out, "*");
        else if (span_eat(&text, "\\div") || span_eat(&text, "÷"))
            buffer_append_text(out, "/");
        else if (!span_eat(&text, "\\left") && !span_eat(&text, "\\right"))
            buffer_append(out, text.start++, 1);
    }
}

bool countdown_is_solved(const Countdown *puzzle, TextSpan completion) {
    TextSpan answer = completion;
    Marked marked;
    if (!find_tagged(completion, &answer) && marks_find(completion, false, &marked))
        answer = marked.parts[marked.count - 1];
    const char *equals = span_find(answer, "=");
    int64_t claimed = puzzle->target;
    if (equals && !evaluate_whole((TextSpan){equals + 1, answer.end}, &claimed))
        return false;
    Buffer expression = {0};
    append_plain(&expression, (TextSpan){answer.start, equals ? equals : answer.end});
    Countdown solved;
    bool valid = countdown_from_solution(&solved, span_of(expression.data, expression.size));
    buffer_free(&expression);
    return valid && claimed == puzzle->target && solved.target == puzzle->target &&
           solved.count == puzzle->count &&
           memcmp(solved.numbers, puzzle->numbers, sizeof *solved.numbers * (size_t)solved.count) == 0;
}

static void append_random_expression(uint64_t key, int32_t count, Buffer *out) {
    if (count == 1) {
        buffer_format(out, "%d", 1 + (int)random_below(key, 99));
        return;
    }
    int32_t left = 1 + (int32_t)random_below(random_at(key, 0), (uint64_t)count - 1);
    for (int side = 0; side < 2; side++) {
        int32_t share = side ? count - left : left;
        if (side)
            buffer_format(out, " %c ", "+-*/"[random_below(random_at(key, 1), 4)]);
        buffer_append_text(out, share > 1 ? "(" : "");
        append_random_expression(random_at(key, 2 + (uint64_t)side), share, out);
        buffer_append_text(out, share > 1 ? ")" : "");
    }
}

// Every target has two digits, so that the longest prompt is a common one.
void countdown_make(uint64_t key, int32_t count, Buffer *prompt, Buffer *solution) {
    REQUIRE(count >= COUNTDOWN_MIN_MADE && count <= COUNTDOWN_MAX_MADE);
    Countdown puzzle;
    size_t start = solution->size;
    uint64_t attempt = 0;
    do {
        buffer_truncate(solution, start);
        append_random_expression(random_at(key, attempt++), count, solution);
    } while (!countdown_from_solution(&puzzle, span_of(solution->data + start, solution->size - start)) ||
             puzzle.target < 10 || puzzle.target > 99);
    buffer_append_text(prompt, "Make an expression from the numbers");
    for (int32_t i = 0; i < count; i++)
        buffer_format(prompt, "%s %" PRId64, i ? "," : "", puzzle.numbers[i]);
    buffer_format(prompt,
                  " that equals %" PRId64 ". Use each number once, with + - * / and brackets. "
                  "End with the expression between <answer> and </answer>.",
                  puzzle.target);
}
