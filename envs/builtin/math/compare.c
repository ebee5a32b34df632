#include "envs/builtin/math/compare.h"

#include "base/integers.h"
#include "envs/builtin/math/numeral.h"
#include "envs/builtin/math/scalar.h"
#include "envs/builtin/math/structure.h"

enum { MAX_QUESTION_BYTES = 8192 }; // at a prompt's end

// Without white space, stars or a full stop around it, or a lead such as \text{Total: }.
static Formula formula_of(const Buffer *normalized) {
    static const char CORE[] =
        "^[ *]*(?:" LATEX_TEXT "[^" LATEX_TEXT "]*(?::| is)" LATEX_TEXT " *)?(.*[^ *.,])?";
    TextSpan text = span_of(normalized->data, normalized->size);
    RegexMatch match;
    // A match ends at a broken character, and what follows one must not be lost.
    bool is_whole =
        regex_find(text, CORE, &match) && regex_occurs((TextSpan){match.group[0].end, text.end}, "^[ *.,]*$");
    return (Formula){is_whole ? match.group[1] : text};
}

// "(C) 12" has both parts, "C" only a letter, and any other answer only a value.
typedef struct {
    TextSpan letter;
    Formula value;
} Choice;

static Choice choice_of(Formula answer) {
    static const char CHOICE[] = "^[" LATEX_TEXT " ]*(?i:option |choice )?\\(?([A-J])"
                                 "(?:" LATEX_TEXT "*$|[).:]" LATEX_TEXT "? *+(?![,+*/^!])(.*)$)";
    RegexMatch match;
    if (!regex_find(answer.text, CHOICE, &match) ||
        regex_occurs(match.group[2], "(?<![A-Za-z])[A-J]" WORD_END))
        return (Choice){span_of(NULL, 0), answer}; // a second letter is a second choice
    return (Choice){match.group[1], {match.group[2]}};
}

static bool equal_as_choices(Choice given, Choice expected) {
    if (span_size(given.letter) > 0 && span_size(expected.letter) > 0)
        return *given.letter.start == *expected.letter.start;
    return span_size(given.letter) + span_size(expected.letter) > 0 &&
           structure_equal(given.value, expected.value);
}

// 3:4 for \frac{3}{4}. Two with colons may be times of day, and 6:30 is not 3:15.
static bool equal_as_ratio(Buffer *ratio, const Buffer *fraction, const Buffer texts[2]) {
    return regex_occurs(formula_of(fraction).text, "^[^:]*(?:/|\\\\frac)[^:]*$") &&
           regex_replace(ratio, "^([^:]*):", "$1/") &&
           scalar_equal(formula_of(&texts[0]), formula_of(&texts[1]));
}

// As most answers are: such a number has one spelling.
static bool is_plain_whole(TextSpan text) {
    return (size_t)span_count_digits(text) == span_size(text) && span_peek(text, 0) != '0';
}

bool answer_equal(TextSpan given, TextSpan expected) {
    given = span_trim(given);
    expected = span_trim(expected);
    if (span_size(given) == span_size(expected) && memcmp(given.start, expected.start, span_size(given)) == 0)
        return span_size(given) > 0;
    if (is_plain_whole(given) && is_plain_whole(expected))
        return false;
    if (span_size(given) > MAX_ANSWER_BYTES || span_size(expected) > MAX_ANSWER_BYTES)
        return scalar_same_text(given, expected);
    Buffer texts[2] = {latex_normalize(given), latex_normalize(expected)};
    Formula a = formula_of(&texts[0]), b = formula_of(&texts[1]);
    bool same = structure_equal(a, b) || equal_as_choices(choice_of(a), choice_of(b)) ||
                equal_as_ratio(&texts[0], &texts[1], texts) || equal_as_ratio(&texts[1], &texts[0], texts);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
    return same;
}

bool answer_repeats_question(TextSpan given, TextSpan expected, TextSpan question) {
    if (span_size(given) > MAX_ANSWER_BYTES ||
        !regex_occurs(given, SCALAR_CLOSED_FORM "|\\*\\*\\d|choose|\\p{No}"))
        return false;
    Buffer texts[3] = {latex_normalize(given), latex_normalize(expected)};
    bool is_formula = numeral_read(formula_of(&texts[1]), &(Numeral){0}) &&
                      !numeral_read(formula_of(&texts[0]), &(Numeral){0});
    question.start = question.end - SMALLER(span_size(question), (size_t)MAX_QUESTION_BYTES);
    if (is_formula)
        texts[2] = latex_normalize(question);
    regex_replace(&texts[0], " ", "");
    regex_replace(&texts[2], " ", "");
    TextSpan core = formula_of(&texts[0]).text;
    bool repeats = is_formula && memmem(buffer_text(&texts[2]), texts[2].size, core.start, span_size(core));
    for (int i = 0; i < 3; i++)
        buffer_free(&texts[i]);
    return repeats;
}
