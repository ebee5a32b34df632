#include "envs/builtin/math/scalar.h"

#include "envs/builtin/math/latex.h"
#include "envs/builtin/number.h"

#include <math.h>

enum { POINTS = 2 };

// Whole numbers below the limit never come within the tolerance of each other.
static const double TOLERANCE = 1e-12, LIMIT = 1e11;

static void skip_layout(TextSpan *text) {
    while (isspace(span_peek(*text, 0)) || span_peek(*text, 0) == LATEX_TEXT[0])
        text->start++;
}

static bool same_letters(TextSpan a, TextSpan b, bool any_case) {
    for (;; a.start++, b.start++) {
        skip_layout(&a);
        skip_layout(&b);
        if (a.start == a.end || b.start == b.end)
            return a.start == a.end && b.start == b.end;
        if (any_case ? tolower(span_peek(a, 0)) != tolower(span_peek(b, 0)) : *a.start != *b.start)
            return false;
    }
}

bool scalar_same_text(TextSpan a, TextSpan b) {
    return same_letters(a, b, false);
}

// Read as a product of variables, a word would equal its anagrams.
static bool is_word(TextSpan text) {
    int letters = 0;
    for (skip_layout(&text); isalpha(span_peek(text, 0)); skip_layout(&text), letters++)
        text.start++;
    return letters >= 2 && span_size(text) == 0;
}

// Without a unit such as `cm`^2 after it, or the marks of text around it.
static TextSpan without_text(TextSpan text) {
    const char *mark = span_find(text, LATEX_TEXT);
    if (!mark)
        return text;
    if (mark == text.start)
        return span_size(text) > 1 && text.end[-1] == *mark ? (TextSpan){mark + 1, text.end - 1} : text;
    bool in_text = false;
    for (TextSpan unit = {mark, text.end}; span_size(unit) > 0;) {
        if (span_eat(&unit, "^2") || span_eat(&unit, "^3"))
            continue;
        unsigned char byte = (unsigned char)*unit.start++;
        in_text ^= byte == LATEX_TEXT[0];
        if (!is_one_of(byte, LATEX_TEXT " /.") && !(in_text && isalpha(byte)))
            return text;
    }
    bool is_constant = span_is((TextSpan){mark, text.end}, LATEX_TEXT "i" LATEX_TEXT) ||
                       span_is((TextSpan){mark, text.end}, LATEX_TEXT "e" LATEX_TEXT);
    return is_constant ? text : span_trim((TextSpan){text.start, mark});
}

// The 4/5 of 1\frac{4}{5} or "1 4/5".
static bool eat_proper_fraction(TextSpan *text, Rational *value) {
    TextSpan rest = span_trim(*text);
    Rational part;
    if (value->denominator != 1 || span_peek(rest, 0) == '-' ||
        !span_find(rest, isdigit(span_peek(rest, 0)) ? "/" : "\\frac") || !number_eat(&rest, &part) ||
        part.numerator <= 0 || part.numerator >= part.denominator)
        return false;
    *value = rational_add(*value, part);
    *text = rest;
    return true;
}

// The *10^{-5} of 6.72*10^{-5}.
static bool eat_power_of_ten(TextSpan *text, Rational *value) {
    TextSpan rest = *text;
    if (!span_eat_token(&rest, "*") || !span_eat_token(&rest, "10^"))
        return false;
    bool braced = span_eat(&rest, "{");
    Rational exponent;
    if (!number_eat(&rest, &exponent) || (braced && !span_eat(&rest, "}")))
        return false;
    *value = rational_multiply(*value, rational_power(rational_whole(10), exponent));
    *text = rest;
    return true;
}

// \frac{-3}{4}, which number_eat leaves alone.
static bool eat_signed_fraction(TextSpan *text, Rational *value) {
    Rational below;
    if (!span_eat(text, "\\frac{") || !number_eat(text, value) || !span_eat(text, "}{") ||
        !number_eat(text, &below) || !span_eat(text, "}"))
        return false;
    *value = rational_divide(*value, below);
    return true;
}

// A number that needs no working out.
static bool read_number(Formula formula, Rational *value) {
    TextSpan text = formula.text;
    bool negative = formula.sign && latex_eat(&text, "\\pm") ? formula.sign < 0
                                                             : !span_eat(&text, "+") && span_eat(&text, "-");
    span_skip_spaces(&text);
    if (span_peek(text, 0) == '-' || !(number_eat(&text, value) || eat_signed_fraction(&text, value)))
        return false;
    if (!number_eat_exponent(&text, value) && !eat_power_of_ten(&text, value))
        eat_proper_fraction(&text, value);
    if (negative)
        *value = rational_negate(*value);
    return span_size(text) == 0;
}

static double complex value_of(Formula formula, int point) {
    Rational number;
    if (!read_number(formula, &number))
        return formula_value(formula, point);
    return rational_is_known(number) ? (double)number.numerator / (double)number.denominator : NAN;
}

static bool is_close(double complex a, double complex b) {
    double size = fmax(cabs(a), cabs(b));
    return size < LIMIT && cabs(a - b) <= TOLERANCE * size;
}

// The question names the base of 52_8, so the digits are enough.
static bool is_without_base(TextSpan given, TextSpan expected) {
    TextSpan digits = {expected.start, expected.start + span_count_digits(expected)};
    TextSpan base = {digits.end, expected.end};
    if (span_size(digits) == 0 || !span_eat(&base, "_"))
        return false;
    while (is_one_of(span_peek(base, 0), "{}0123456789"))
        base.start++;
    return span_size(base) == 0 && scalar_same_text(given, digits);
}

static bool is_infinity(TextSpan text) {
    span_eat(&text, "+");
    return span_is(span_trim(text), "\\infty");
}

bool scalar_equal(Formula given, Formula expected) {
    if (is_word(given.text) || is_word(expected.text))
        return same_letters(given.text, expected.text, true);
    if (is_without_base(given.text, expected.text) || (is_infinity(given.text) && is_infinity(expected.text)))
        return true;
    given.text = without_text(given.text);
    expected.text = without_text(expected.text);
    // Where the answer is a number, the question itself must not pass for it.
    Rational a, b;
    if (read_number(expected, &b))
        return read_number(given, &a) && rational_equal(a, b);
    for (int point = 0; point < POINTS; point++)
        if (!is_close(value_of(given, point), value_of(expected, point)))
            return false;
    return true;
}

bool scalar_same_equation(const Formula given[2], const Formula expected[2]) {
    bool same = true, opposite = true;
    for (int point = 0; point < POINTS; point++) {
        double complex a = value_of(given[0], point) - value_of(given[1], point);
        double complex b = value_of(expected[0], point) - value_of(expected[1], point);
        same &= b != 0 && is_close(a, b);
        opposite &= b != 0 && is_close(a, -b);
    }
    return same || opposite;
}
