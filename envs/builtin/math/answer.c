#include "envs/builtin/math/answer.h"

#include "base/buffer.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/marks.h"
#include "envs/builtin/math/unmarked.h"
#include "envs/builtin/reply.h"

static void append_part(Buffer *list, TextSpan part) {
    buffer_append_text(list, list->size ? ", " : "");
    buffer_append(list, part.start, span_size(part));
}

// A part that only says an earlier one again is left out, unless `with_repeats`.
static void append_parts(Buffer *list, const Marked *marked, bool with_repeats) {
    for (int i = 0; i < marked->count; i++) {
        bool is_repeat = false;
        for (int earlier = 0; earlier < i && !with_repeats && !is_repeat; earlier++)
            is_repeat = answer_equal(marked->parts[i], marked->parts[earlier]);
        if (!is_repeat)
            append_part(list, marked->parts[i]);
    }
}

static void append_final_answer(Buffer *list, TextSpan solution) {
    Marked marked;
    TextSpan stated;
    if (marks_find(solution, true, &marked))
        append_parts(list, &marked, false);
    else
        append_part(list, unmarked_find_scores(solution, (AnswerKind){0}, &stated) ? stated : solution);
}

// A list may also hold several spellings of one value.
static bool repeats_first_item(const json_t *items, size_t index) {
    return index > 0 && !json_equal(json_array_get(items, index), json_array_get(items, 0)) &&
           answer_equal(span_of_json(json_array_get(items, index)), span_of_json(json_array_get(items, 0)));
}

static void append_expected(Buffer *list, TextSpan solution) {
    json_t *items = answer_list(solution);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!repeats_first_item(items, i))
            append_final_answer(list, span_of_json(json_array_get(items, i)));
    if (!items)
        append_final_answer(list, solution);
    json_decref(items);
}

static bool parts_equal(const Marked *marked, bool with_repeats, TextSpan expected) {
    Buffer list = {0};
    append_parts(&list, marked, with_repeats);
    bool same = answer_equal(span_of(list.data, list.size), expected);
    buffer_free(&list);
    return same;
}

// In running text 2,74 is a decimal. Before three digits a comma parts thousands.
static bool equal_in_text(TextSpan given, TextSpan expected) {
    TextSpan rest = given;
    span_eat(&rest, "-");
    rest.start += span_count_digits(rest);
    const char *comma = rest.start;
    if (!span_eat(&rest, ",") || span_size(rest) == 3 || (size_t)span_count_digits(rest) < span_size(rest) ||
        !span_find(expected, "."))
        return answer_equal(given, expected);
    Buffer decimal = {0};
    buffer_append(&decimal, given.start, span_size(given));
    decimal.data[comma - given.start] = '.';
    bool same = answer_equal(span_of(decimal.data, decimal.size), expected);
    buffer_free(&decimal);
    return same;
}

static bool gives(TextSpan reply, const Buffer *list, bool strict) {
    TextSpan expected = span_of(list->data, list->size);
    AnswerKind kind = {strpbrk(buffer_text(list), "0123456789"), strchr(buffer_text(list), '=')};
    Marked marked;
    TextSpan given;
    if (!marks_find(reply, !kind.has_digits, &marked))
        return !strict && unmarked_find(reply, kind, &given) && equal_in_text(given, expected);
    TextSpan after = {marked.parts[marked.count - 1].end, reply.end};
    if (!strict && unmarked_find_scores(after, kind, &given))
        return equal_in_text(given, expected);
    return parts_equal(&marked, false, expected) ||
           (marked.count > 1 && parts_equal(&marked, true, expected));
}

bool answer_is_right(TextSpan reply, TextSpan solution, bool strict) {
    Buffer expected = {0};
    append_expected(&expected, solution);
    bool right = gives(reply, &expected, strict);
    buffer_free(&expected);
    return right;
}
