#include "envs/builtin/number.h"

typedef struct {
    int64_t numerator, denominator;
    bool too_long; // for the two fields above
} Digits;

static void append_digit(Digits *digits, int64_t *part, int digit) {
    digits->too_long |= __builtin_mul_overflow(*part, 10, part);
    digits->too_long |= __builtin_add_overflow(*part, digit, part);
}

static void eat_digits(TextSpan *text, Digits *digits) {
    while (isdigit(span_peek(*text, 0)))
        append_digit(digits, &digits->numerator, *text->start++ - '0');
}

static bool eat_thousands_separator(TextSpan *text) {
    TextSpan rest = *text;
    if (!(span_eat(&rest, ",\\!") || span_eat(&rest, "{,}") || span_eat(&rest, "\\,") ||
          span_eat(&rest, ",")) ||
        span_count_digits(rest) != 3)
        return false;
    *text = rest;
    return true;
}

// Zeros at the end are left out, so that no count of them makes a number too long.
static void eat_decimals(TextSpan *text, Digits *digits) {
    int count = span_count_digits(*text), significant = count;
    while (significant > 0 && text->start[significant - 1] == '0')
        significant--;
    for (int i = 0; i < significant; i++) {
        append_digit(digits, &digits->numerator, text->start[i] - '0');
        append_digit(digits, &digits->denominator, 0);
    }
    text->start += count;
}

bool number_eat_decimal(TextSpan *text, DigitStyle style, Rational *value) {
    Digits digits = {.denominator = 1};
    int leading = span_count_digits(*text);
    eat_digits(text, &digits);
    while (style == DIGITS_GROUPED && leading >= 1 && leading <= 3 && eat_thousands_separator(text))
        eat_digits(text, &digits);
    if (span_peek(*text, 0) == '.' && isdigit(span_peek(*text, 1))) {
        text->start++;
        eat_decimals(text, &digits);
    } else if (leading == 0) {
        return false;
    }
    *value = digits.too_long           ? RATIONAL_UNKNOWN
             : digits.denominator == 1 ? rational_whole(digits.numerator)
                                       : rational_of(digits.numerator, digits.denominator);
    return true;
}

bool number_eat_exponent(TextSpan *text, Rational *value) {
    TextSpan rest = *text;
    if (!span_eat(&rest, "e") && !span_eat(&rest, "E"))
        return false;
    bool negative = !span_eat(&rest, "+") && span_eat(&rest, "-");
    TextSpan digits = {rest.start, rest.start + span_count_digits(rest)};
    Rational exponent;
    if (!number_eat_decimal(&digits, DIGITS_PLAIN, &exponent))
        return false;
    Rational scale = rational_power(rational_whole(10), exponent);
    *value = negative ? rational_divide(*value, scale) : rational_multiply(*value, scale);
    text->start = digits.end;
    return true;
}
