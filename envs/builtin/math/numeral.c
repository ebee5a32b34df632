#include "envs/builtin/math/numeral.h"

#include "base/integers.h"
#include "envs/builtin/math/latex.h"

enum { DIGITS_AT_ONCE = 15 };

static Amount power_of_ten(int64_t exponent) {
    return amount_power(amount_whole(10), amount_whole(exponent));
}

// Appends the first `count` digits of the text to those of `value`.
static Amount append_digits(Amount value, TextSpan *text, int count) {
    for (; count > 0; count -= DIGITS_AT_ONCE) {
        int64_t digits = 0, scale = 1;
        for (int i = 0; i < SMALLER(count, DIGITS_AT_ONCE); i++, scale *= 10)
            digits = 10 * digits + (*text->start++ - '0');
        value = amount_add(amount_multiply(value, amount_whole(scale)), amount_whole(digits));
    }
    return value;
}

// The \overline{6} of 0.1\overline{6}, which comes after so many places.
static void eat_period(TextSpan *text, int places, Numeral *numeral) {
    TextSpan rest = *text;
    if (!span_eat(&rest, "\\overline{"))
        return;
    int count = span_count_digits(rest);
    Amount period = append_digits(amount_whole(0), &rest, count);
    if (!span_eat(&rest, "}"))
        return;
    Amount nines = amount_subtract(power_of_ten(places + count), power_of_ten(places));
    *numeral = (Numeral){amount_add(numeral->value, amount_divide(period, nines)), -1};
    *text = rest;
}

static bool eat_decimal(TextSpan *text, bool may_be_grouped, Numeral *numeral) {
    int leading = span_count_digits(*text);
    bool is_grouped = may_be_grouped && leading >= 1 && leading <= 3 && *text->start != '0';
    *numeral = (Numeral){append_digits(amount_whole(0), text, leading)};
    while (is_grouped && is_one_of(span_peek(*text, 0), ", ") &&
           span_count_digits((TextSpan){text->start + 1, text->end}) == 3) {
        text->start++;
        numeral->value = append_digits(numeral->value, text, 3);
    }
    TextSpan rest = *text;
    if (!span_eat(&rest, ".") || !(isdigit(span_peek(rest, 0)) || (leading && span_peek(rest, 0) == '\\')))
        return leading > 0;
    int count = span_count_digits(rest);
    text->start = rest.start + count;
    for (numeral->places = count; numeral->places > 0 && rest.start[numeral->places - 1] == '0';)
        numeral->places--;
    numeral->value =
        amount_divide(append_digits(numeral->value, &rest, numeral->places), power_of_ten(numeral->places));
    eat_period(text, count, numeral);
    return true;
}

bool numeral_eat_decimal(TextSpan *text, Numeral *numeral) {
    return eat_decimal(text, false, numeral);
}

static bool eat_signed(TextSpan *text, Amount *value) {
    bool negative = !span_eat_token(text, "+") && span_eat(text, "-");
    span_skip_spaces(text);
    Numeral numeral;
    if (!eat_decimal(text, true, &numeral))
        return false;
    *value = negative ? amount_negate(numeral.value) : numeral.value;
    return true;
}

static bool eat_fraction(TextSpan *text, Amount *value) {
    TextSpan rest = *text;
    Amount below;
    bool found = span_eat_token(&rest, "\\frac{")
                     ? eat_signed(&rest, value) && span_eat(&rest, "}{") && eat_signed(&rest, &below) &&
                           span_eat(&rest, "}")
                     : isdigit(span_peek(rest, 0)) && eat_signed(&rest, value) &&
                           span_eat_token(&rest, "/") && eat_signed(&rest, &below);
    if (!found)
        return false;
    *value = amount_divide(*value, below);
    *text = rest;
    return true;
}

// 10^{-5}, 10^(-5) or 10^-5.
static bool eat_power_of_ten(TextSpan *text, Amount *value) {
    TextSpan rest = *text;
    if (!span_eat_token(&rest, "10") || !span_eat_token(&rest, "^"))
        return false;
    const char *close = span_eat_token(&rest, "{") ? "}" : span_eat(&rest, "(") ? ")" : "";
    if (!eat_signed(&rest, value) || !span_eat_token(&rest, close))
        return false;
    *value = amount_power(amount_whole(10), *value);
    *text = rest;
    return true;
}

// All that follows a decimal: an exponent, or the fraction of a mixed number.
static bool read_suffix(TextSpan text, Numeral *numeral) {
    Amount part;
    bool is_whole = numeral->places == 0;
    numeral->places = -1;
    if (span_eat(&text, "e") || span_eat(&text, "E")) {
        if (span_find(text, " ") || span_find(text, ".") || !eat_signed(&text, &part))
            return false;
        numeral->value = amount_multiply(numeral->value, amount_power(amount_whole(10), part));
    } else if (span_eat_token(&text, "*") || span_eat(&text, "x")) {
        if (!eat_power_of_ten(&text, &part))
            return false;
        numeral->value = amount_multiply(numeral->value, part);
    } else {
        if (!is_whole || !eat_fraction(&text, &part) || !(creal(part.rounded) > 0 && creal(part.rounded) < 1))
            return false;
        numeral->value = amount_add(numeral->value, part);
    }
    return span_size(text) == 0;
}

static bool read_magnitude(TextSpan text, Numeral *numeral) {
    numeral->places = -1;
    if (eat_fraction(&text, &numeral->value) || eat_power_of_ten(&text, &numeral->value))
        return span_size(text) == 0;
    return eat_decimal(&text, true, numeral) && (span_size(text) == 0 || read_suffix(text, numeral));
}

bool numeral_read(Formula formula, Numeral *numeral) {
    TextSpan text = span_trim(formula.text);
    bool negative = formula.sign && latex_eat(&text, "\\pm") ? formula.sign < 0
                                                             : !span_eat(&text, "+") && span_eat(&text, "-");
    text = span_trim(text);
    if (span_size(text) > 2 && text.end[-1] == ')' && !span_find(text, ",") && span_eat(&text, "("))
        text = span_trim((TextSpan){text.start, text.end - 1});
    if (!read_magnitude(text, numeral))
        return false;
    if (negative)
        numeral->value = amount_negate(numeral->value);
    return true;
}

bool numeral_rounds(Numeral numeral, Amount value) {
    double slack = 1e-14 * cabs(value.rounded); // a float's last digits are noise
    return numeral.places >= 0 && isfinite(slack) &&
           cabs(numeral.value.rounded - value.rounded) <= 0.5 * pow(10, -numeral.places) + slack;
}
