#include "envs/builtin/math/numeral.h"

// clang-format off
#define DECIMALS "(?:\\.\\d*\\\\overline\\{\\d+\\}|\\.\\d+)"
#define GROUPED "(?:(?:[1-9]\\d{0,2}(?:[, ]\\d{3})+(?!\\d)|\\d++)" DECIMALS "?|" DECIMALS ")"
#define SIGNED "([+-]? *" GROUPED ")"
#define FRACTION "(?|\\\\frac\\{" SIGNED "\\}\\{" SIGNED "\\}|(?=\\d)" SIGNED " */ *" SIGNED ")"
#define POWER_OF_TEN "10 *\\^ *(?|\\{" SIGNED "\\}|\\(" SIGNED "\\)|" SIGNED ")"

// Its groups are a decimal, the two sides of a fraction and a power of ten, each of which may be missing.
static const char MAGNITUDE[] =
    "^(?|(" GROUPED ")?? *" FRACTION "|"
    "(" GROUPED ")()()(?:[eE]([+-]?\\d+))?|"
    "(?:(" GROUPED ") *[*x] *)?()()" POWER_OF_TEN ")$";
// clang-format on

static Amount power_of_ten(int64_t exponent) {
    return amount_power(amount_whole(10), amount_whole(exponent));
}

// All its digits as one whole number.
static Amount digits_of(TextSpan text) {
    Amount value = amount_whole(0);
    for (const char *at = text.start; at < text.end; at++)
        if (isdigit((unsigned char)*at))
            value = amount_add(amount_multiply(value, amount_whole(10)), amount_whole(*at - '0'));
    return value;
}

// Of a text that matched SIGNED.
static Numeral decimal_of(TextSpan text) {
    const char *point = span_find(text, "."), *period = span_find(text, "\\");
    TextSpan plain = {text.start, period ? period : text.end};
    while (point && !period && plain.end[-1] == '0')
        plain.end--;
    int places = point ? (int)(plain.end - point - 1) : 0;
    Amount value = digits_of(plain);
    if (period) {
        TextSpan repeated = {period + strlen("\\overline{"), text.end};
        Amount nines = amount_subtract(power_of_ten(span_count_digits(repeated)), amount_whole(1));
        value = amount_add(value, amount_divide(digits_of(repeated), nines));
    }
    value = amount_divide(value, power_of_ten(places));
    return (Numeral){*text.start == '-' ? amount_negate(value) : value, period ? -1 : places};
}

bool numeral_eat_decimal(TextSpan *text, Amount *value) {
    RegexMatch match;
    if (!regex_find(*text, "^(?:\\d+" DECIMALS "?|" DECIMALS ")", &match))
        return false;
    *value = decimal_of(match.group[0]).value;
    text->start = match.group[0].end;
    return true;
}

static bool read_magnitude(TextSpan text, Numeral *numeral) {
    RegexMatch match;
    if (!regex_find(text, MAGNITUDE, &match))
        return false;
    TextSpan decimal = match.group[1], above = match.group[2], exponent = match.group[4];
    *numeral = span_size(decimal) ? decimal_of(decimal) : (Numeral){amount_whole(span_size(above) == 0)};
    if (span_size(above)) {
        Amount part = amount_divide(decimal_of(above).value, decimal_of(match.group[3]).value);
        bool is_mixed = numeral->places == 0 && creal(part.rounded) > 0 && creal(part.rounded) < 1;
        if (span_size(decimal) && !is_mixed)
            return false;
        *numeral = (Numeral){amount_add(numeral->value, part), -1};
    } else if (span_size(exponent)) {
        Amount scale = amount_power(amount_whole(10), decimal_of(exponent).value);
        *numeral = (Numeral){amount_multiply(numeral->value, scale), -1};
    }
    return true;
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
