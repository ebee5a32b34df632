#include "envs/builtin/math/compare.h"

#include "envs/builtin/math/latex.h"
#include "envs/builtin/math/scalar.h"
#include "envs/builtin/math/structure.h"

// Without white space, bold marks or a full stop around it.
static Formula formula_of(const Buffer *normalized) {
    TextSpan text = span_of(normalized->data, normalized->size);
    while (is_one_of(span_peek(text, 0), " \t\r\n*"))
        text.start++;
    while (text.end > text.start && is_one_of((unsigned char)text.end[-1], " \t\r\n*.,") &&
           !(span_size(text) > 1 && text.end[-2] == '\\'))
        text.end--;
    return (Formula){text};
}

// Without a lead such as \text{Total: } or \text{The answer is }.
static Formula without_label(Formula answer) {
    TextSpan rest = answer.text;
    const char *end = span_eat(&rest, LATEX_TEXT) ? span_find(rest, LATEX_TEXT) : NULL;
    if (!end)
        return answer;
    TextSpan label = {rest.start, end};
    bool is_label = span_ends_with(label, ":") || span_ends_with(label, " is");
    return is_label ? (Formula){span_trim((TextSpan){end + 1, rest.end})} : answer;
}

// Splits "(C) 12" into the letter of a choice and its value. Both are empty for any other text.
static Formula take_choice(Formula *answer) {
    TextSpan rest = answer->text;
    bool in_text = span_eat(&rest, LATEX_TEXT);
    span_eat(&rest, "(");
    TextSpan letter = {rest.start, rest.start + is_one_of(span_peek(rest, 0), "ABCDE")};
    rest.start = letter.end;
    if (span_size(letter) == 0 || !span_eat(&rest, ")") || (in_text && !span_eat_token(&rest, LATEX_TEXT)))
        return (Formula){span_of(NULL, 0)};
    if (is_one_of(span_peek(span_trim(rest), 0), ",+*/^!"))
        return (Formula){span_of(NULL, 0)};
    for (const char *at = rest.start; at < rest.end; at++)
        if (is_one_of((unsigned char)*at, "ABCDE") && !isalpha(span_peek((TextSpan){at, rest.end}, 1)))
            return (Formula){span_of(NULL, 0)}; // a second choice
    answer->text = span_trim(rest);
    return (Formula){letter};
}

static bool is_letter(Formula answer) {
    TextSpan text = answer.text;
    while (is_one_of(span_peek(text, 0), LATEX_TEXT "( "))
        text.start++;
    while (text.end > text.start && is_one_of((unsigned char)text.end[-1], LATEX_TEXT ") "))
        text.end--;
    return span_size(text) == 1 && is_one_of(span_peek(text, 0), "ABCDE");
}

static bool equal_as_choices(Formula given, Formula expected) {
    Formula a = take_choice(&given), b = take_choice(&expected);
    if (span_size(a.text) == 0 && span_size(b.text) == 0)
        return false;
    if (span_size(a.text) == 0 && is_letter(given))
        a = given;
    if (span_size(b.text) == 0 && is_letter(expected))
        b = expected;
    return span_size(a.text) > 0 && span_size(b.text) > 0 ? structure_equal(a, b)
                                                          : structure_equal(given, expected);
}

// 3:4 for \frac{3}{4}. Two with colons may be times of day, and 6:30 is not 3:15.
static bool equal_as_ratio(Buffer texts[2]) {
    int ratio = strchr(buffer_text(&texts[1]), ':') != NULL;
    char *colon = strchr(buffer_text(&texts[ratio]), ':');
    const char *other = buffer_text(&texts[1 - ratio]);
    if (!colon || strchr(other, ':') || !(strchr(other, '/') || strstr(other, "\\frac")))
        return false;
    *colon = '/';
    return scalar_equal(formula_of(&texts[0]), formula_of(&texts[1]));
}

bool answer_equal(TextSpan given, TextSpan expected) {
    given = span_trim(given);
    expected = span_trim(expected);
    if (span_size(given) == span_size(expected) && memcmp(given.start, expected.start, span_size(given)) == 0)
        return span_size(given) > 0;
    if (span_size(given) > MAX_ANSWER_BYTES || span_size(expected) > MAX_ANSWER_BYTES)
        return scalar_same_text(given, expected);
    Buffer storage[2] = {0};
    latex_normalize(given, &storage[0]);
    latex_normalize(expected, &storage[1]);
    Formula a = formula_of(&storage[0]), b = formula_of(&storage[1]);
    bool same = structure_equal(without_label(a), without_label(b)) || equal_as_choices(a, b) ||
                equal_as_ratio(storage);
    buffer_free(&storage[0]);
    buffer_free(&storage[1]);
    return same;
}
