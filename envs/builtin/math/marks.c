#include "envs/builtin/math/marks.h"

#include "base/integers.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/prose.h"
#include "envs/builtin/math/regex.h"

enum { MAX_GAP_BYTES = 80 };

static bool find_line(TextSpan text, bool may_be_words, TextSpan *line) {
    span_skip_spaces(&text);
    *line = span_take_line(&text);
    TextSpan rest = *line;
    while (is_one_of(span_peek(rest, 0), "* "))
        rest.start++;
    bool ends_text = span_size(span_trim(text)) == 0;
    // "1. Set up", "2) Add" and "A: The sum" are headings.
    if (span_size(rest) == 0 || regex_occurs(rest, "^(?:\\d+|[A-Za-z])?[.):][ *].*" WORD("[a-z]+")))
        return false;
    if (may_be_words && ends_text && !regex_occurs(rest, WORD("answer")))
        return true;
    const char *start = rest.start;
    Mention value;
    // A capital tells "3 Cases" from "3 apples".
    return prose_next_mention(&rest, &value) && value.text.start == start &&
           (ends_text || !regex_occurs(rest, "^[^A-Za-z]*[A-Z]"));
}

static bool eat_box_command(TextSpan *text) {
    return span_peek(*text, 0) == '\\' && (span_eat(text, "\\boxed") || span_eat(text, "\\fbox"));
}

// Without braces, as in "$\boxed 5$", a box ends with its formula.
static bool find_boxed(TextSpan text, TextSpan *inside) {
    bool spaced = span_peek(text, 0) == ' ';
    if (span_eat_token(&text, "{"))
        return span_take_braced(&text, inside);
    TextSpan line = span_take_line(&text);
    *inside = (TextSpan){line.start, span_find(line, "$")};
    return spaced && inside->end && inside->end > inside->start;
}

// Whether the text between two boxes makes them parts of one answer, or a choice of answers. Otherwise the
// first is a step on the way.
static bool joins_boxes(TextSpan gap) {
    if (span_size(gap) > MAX_GAP_BYTES)
        return false;
    if (regex_occurs(gap, WORD("or|alternatively|maybe|perhaps|otherwise|also be")))
        return true;
    if (regex_occurs(gap, WORD("so|thus|therefore|hence|then") "|" COMMAND("Rightarrow|implies")))
        return false;
    // x and AB are names, not words.
    return (regex_occurs(gap, WORD("and")) && !span_find(gap, ". ")) ||
           !regex_occurs(gap, "(?<![A-Za-z\\\\])[A-Za-z][a-z]");
}

// `at` is where the last box begins. A box around another takes its place.
static void add_earlier_boxes(TextSpan text, const char *at, Marked *marked) {
    const char *next = at;
    text.end = at + SMALLER(text.end - at, MAX_ANSWER_BYTES);
    while (at > text.start && next - at < MAX_ANSWER_BYTES && marked->count < MAX_BOXES) {
        TextSpan rest = {--at, text.end}, inside;
        if (!eat_box_command(&rest) || !find_boxed(rest, &inside))
            continue;
        if (inside.end > next)
            marked->count--;
        else if (!joins_boxes((TextSpan){inside.end, next}))
            return;
        memmove(marked->parts + 1, marked->parts, sizeof *marked->parts * (size_t)marked->count++);
        marked->parts[0] = inside;
        next = at;
    }
}

static bool find_last_mark(TextSpan text, bool may_be_words, Marked *marked) {
    marked->count = 1;
    const char *end = text.end;
    for (const char *at = end; at > text.start;) {
        TextSpan rest = {--at, end};
        if (eat_box_command(&rest)) {
            if (find_boxed(rest, marked->parts)) {
                add_earlier_boxes(text, at, marked);
                return true;
            }
        } else if (*at != '#' || !span_eat(&rest, "####")) {
            continue;
        } else if (find_line(rest, may_be_words && end == text.end, marked->parts)) {
            return true;
        }
        end = at; // this mark holds no answer, and is no part of an earlier one
    }
    return false;
}

bool marks_find(TextSpan text, bool may_be_words, Marked *marked) {
    return find_last_mark(text, false, marked) || (may_be_words && find_last_mark(text, true, marked));
}
