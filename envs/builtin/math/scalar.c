#include "envs/builtin/math/scalar.h"

#include "envs/builtin/math/numeral.h"
#include "envs/builtin/math/unit.h"

// A decimal with so many places, and at most one zero before them, may be another value rounded.
enum { ROUNDED_PLACES = 6 };

// From here on, rounding can hide a difference of 1.
static const double LARGE = 1e11;

static void skip_layout(TextSpan *text) {
    while (isspace(span_peek(*text, 0)) || span_peek(*text, 0) == LATEX_TEXT[0])
        text->start++;
}

// "1 2" is not 12.
static bool same_letters(TextSpan a, TextSpan b, bool any_case) {
    for (bool after_digit = false;; after_digit = isdigit(span_peek(a, 0)), a.start++, b.start++) {
        if (after_digit && !isdigit(span_peek(a, 0)) != !isdigit(span_peek(b, 0)))
            return false;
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

// 0 if the text holds more than letters.
static int count_letters(TextSpan text) {
    int letters = 0;
    for (skip_layout(&text); isalpha(span_peek(text, 0)); skip_layout(&text), letters++)
        text.start++;
    return span_size(text) == 0 ? letters : 0;
}

static TextSpan without_marks(TextSpan text) {
    TextSpan inside = text;
    bool is_wrapped = span_eat(&inside, LATEX_TEXT) && span_find(inside, LATEX_TEXT) == inside.end - 1;
    return is_wrapped ? (TextSpan){inside.start, inside.end - 1} : text;
}

// The question names the base of 52_8, so the digits are enough.
static bool is_without_base(TextSpan given, TextSpan expected) {
    RegexMatch match;
    return regex_find(expected, "^(\\d+)_[{}\\d]*$", &match) && scalar_same_text(given, match.group[1]);
}

static bool is_infinity(TextSpan text) {
    return regex_occurs(text, "^\\+? *\\\\infty *$");
}

// One side of a comparison, without its unit.
typedef struct {
    Formula formula;
    int scale; // a power of ten
    bool is_numeral;
    Numeral numeral;
} Side;

static Side side_of(Measure measure, int sign) {
    Side side = {{measure.value, sign}, measure.scale};
    side.is_numeral = numeral_read(side.formula, &side.numeral);
    return side;
}

static Amount value_at(const Side *side, int point) {
    Amount value = side->is_numeral ? side->numeral.value : formula_value(side->formula, point);
    return amount_multiply(value, amount_power(amount_whole(10), amount_whole(side->scale)));
}

static bool is_rounded(const Side *side) {
    return side->is_numeral && side->scale == 0 && side->numeral.places >= ROUNDED_PLACES &&
           cabs(side->numeral.value.rounded) >= pow(10, ROUNDED_PLACES - 2 - side->numeral.places);
}

static bool either_has(const Side *a, const Side *b, const char *sign) {
    return span_find(a->formula.text, sign) || span_find(b->formula.text, sign);
}

static bool agree_at(const Side *given, const Side *expected, int point) {
    Amount a = value_at(given, point), b = value_at(expected, point);
    if (point >= FORMULA_NEAR_POINTS)
        return amount_equal(a, b) || (!isnormal(cabs(a.rounded)) && !isnormal(cabs(b.rounded)));
    int exact = amount_is_exact(a) + amount_is_exact(b);
    bool may_hide_term = exact == 1 || either_has(given, expected, "+") || either_has(given, expected, "-");
    return amount_equal(a, b) && (exact == 2 || cabs(b.rounded) < LARGE || !may_hide_term);
}

static bool same_value(const Side *given, const Side *expected) {
    if (is_rounded(expected) && numeral_rounds(expected->numeral, value_at(given, 0)))
        return true;
    if (is_rounded(given) && numeral_rounds(given->numeral, value_at(expected, 0)))
        return true;
    // Where the answer is a number, arithmetic that is still to be done must not pass for it.
    if (expected->is_numeral && !given->is_numeral &&
        !(regex_occurs(given->formula.text, SCALAR_CLOSED_FORM) && amount_is_exact(value_at(given, 0))))
        return false;
    int points = expected->is_numeral               ? 1
                 : either_has(given, expected, "|") ? FORMULA_POINTS
                                                    : FORMULA_NEAR_POINTS;
    for (int point = 0; point < points; point++)
        if (!agree_at(given, expected, point))
            return false;
    return true;
}

// 25% is 25 to one who leaves the sign out, and 0.25 to another. Nobody writes 0.25 for 0.25%.
static bool same_measure(Formula given, Formula expected) {
    Measure wanted = unit_strip(expected.text, false);
    Side b = side_of(wanted, expected.sign);
    Measure offered = unit_strip(given.text, b.is_numeral);
    Side a = side_of(offered, given.sign);
    if (wanted.scale && !offered.scale && same_value(&a, &(Side){b.formula, 0, b.is_numeral, b.numeral}))
        return true; // the question may ask how many millions
    if (offered.is_percentage == wanted.is_percentage)
        return same_value(&a, &b);
    bool may_be_bare = wanted.is_percentage || (b.is_numeral && b.numeral.places >= 0 &&
                                                (b.numeral.places == 0 || cabs(b.numeral.value.rounded) > 1));
    if (may_be_bare && same_value(&a, &b))
        return true;
    (offered.is_percentage ? &a : &b)->scale = -2;
    return same_value(&a, &b);
}

bool scalar_equal(Formula given, Formula expected) {
    int letters = count_letters(expected.text);
    if (letters >= 2 && same_letters(given.text, expected.text, true))
        return true;
    // Read as a product of variables, a word would equal its anagrams.
    if (letters >= (span_find(expected.text, LATEX_TEXT) ? 2 : 3) && count_letters(given.text))
        return false;
    if (is_without_base(given.text, expected.text) || (is_infinity(given.text) && is_infinity(expected.text)))
        return true;
    given.text = without_marks(given.text);
    expected.text = without_marks(expected.text);
    return same_measure(given, expected);
}
