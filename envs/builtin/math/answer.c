#include "envs/builtin/math/answer.h"

#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/marks.h"
#include "envs/builtin/math/unit.h"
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
        append_part(list, unmarked_find_firm(solution, (AnswerKind){0}, &stated) ? stated : solution);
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

// Appends the reply's final answer, if it has one.
static void append_given(Buffer *list, TextSpan reply, TextSpan expected, bool strict, bool with_repeats) {
    AnswerKind kind = {regex_occurs(expected, "\\d"), span_find(expected, "=")};
    Marked marked;
    TextSpan stated;
    if (marks_find(reply, !kind.has_digits, &marked)) {
        TextSpan after = {marked.parts[marked.count - 1].end, reply.end};
        if (strict || !unmarked_find_firm(after, kind, &stated)) {
            append_parts(list, &marked, with_repeats);
            return;
        }
    } else if (strict || !unmarked_find(reply, kind, &stated)) {
        return;
    }
    append_part(list, stated);
    // In running text 2,74 is a decimal. Before three digits a comma parts thousands.
    if (span_find(expected, "."))
        regex_replace(list, "^(-?\\d+),(?!\\d{3}$)(\\d+)$", "$1.$2");
}

// Where the question counts in millions, the row's 4 is "4 million".
static bool drop_scale_of_question(Buffer *given, TextSpan question) {
    RegexMatch scale;
    return regex_find(span_of(given->data, given->size), WORD(UNIT_SCALES), &scale) &&
           memmem(question.start, span_size(question), scale.group[0].start, span_size(scale.group[0])) &&
           regex_replace(given, WORD(UNIT_SCALES), "");
}

static bool gives(TextSpan reply, TextSpan expected, TextSpan question, bool strict, bool with_repeats) {
    Buffer list = {0};
    append_given(&list, reply, expected, strict, with_repeats);
    TextSpan given = span_of(list.data, list.size);
    // Three numbers in square brackets are no interval, but a list of the answer's parts.
    RegexMatch parts;
    if (!span_find(given, "[") && regex_find(expected, "^\\[([-\\d.]+(?:, [-\\d.]+){2,})\\]$", &parts))
        expected = parts.group[1];
    bool right = answer_equal(given, expected) && !answer_repeats_question(given, expected, question);
    if (!right && drop_scale_of_question(&list, question))
        right = answer_equal(span_of(list.data, list.size), expected);
    buffer_free(&list);
    return right;
}

bool answer_is_right(TextSpan reply, TextSpan solution, TextSpan question, bool strict) {
    Buffer list = {0};
    append_expected(&list, solution);
    TextSpan expected = span_of(list.data, list.size);
    // Only a list can have a part twice.
    bool right = gives(reply, expected, question, strict, false) ||
                 (span_find(expected, ",") && gives(reply, expected, question, strict, true));
    buffer_free(&list);
    return right;
}
