#include "envs/builtin/math/answer.h"
#include "envs/builtin/number.h"

static bool find_line(TextSpan text, TextSpan *line) {
    span_skip_spaces(&text);
    *line = span_take_line(&text);
    return span_size(*line) > 0;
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

bool answer_find_marked(TextSpan text, TextSpan *answer) {
    for (const char *at = text.end; at > text.start;) {
        TextSpan rest = {--at, text.end};
        if (*at != '\\' && *at != '#')
            continue;
        bool boxed = span_eat(&rest, "\\boxed") || span_eat(&rest, "\\fbox");
        if (!boxed && !span_eat(&rest, "####"))
            continue;
        if (boxed ? find_boxed(rest, answer) : find_line(rest, answer))
            return true;
        text.end = at; // this mark was cut off before its answer, and is no part of an earlier one
    }
    return false;
}

// No number holds a space, so only the last word with a digit in it need be read.
static TextSpan last_word_with_digit(TextSpan text) {
    const char *at = text.end;
    while (at > text.start && !isdigit((unsigned char)at[-1]))
        at--;
    TextSpan word = {at, at < text.end ? at + 1 : at}; // with the brace that may close a fraction
    while (word.start > text.start && !isspace((unsigned char)word.start[-1]))
        word.start--;
    return word;
}

bool answer_find_last_number(TextSpan text, TextSpan *answer) {
    text = last_word_with_digit(text);
    bool found = false;
    for (TextSpan rest = text; rest.start < rest.end;) {
        const char *start = rest.start;
        unsigned char before = start > text.start ? (unsigned char)start[-1] : ' ';
        // Straight after a word or a number, a dash is no sign and a point begins no decimal.
        bool joined =
            (isalnum(before) || is_one_of(before, ").")) && !isdigit(span_peek(rest, 0)) && *start != '\\';
        Rational number;
        if (!joined && number_eat(&rest, &number)) {
            *answer = (TextSpan){start, rest.start};
            found = true;
        } else {
            rest.start++;
        }
    }
    return found;
}
