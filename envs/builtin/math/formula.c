#include "envs/builtin/math/formula.h"

#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/math/latex.h"
#include "envs/builtin/number.h"

#include <math.h>

enum { MAX_DEPTH = 32, MAX_FACTORIAL = 170 };

typedef double complex Value;

typedef struct {
    TextSpan rest;
    int sign, point, depth;
    bool failed;
} Parser;

static const struct {
    const char *name;
    Value (*apply)(Value);
    bool inverted;
} FUNCTIONS[] = {{"\\sin", csin},       {"\\cos", ccos},       {"\\tan", ctan},     {"\\csc", csin, true},
                 {"\\sec", ccos, true}, {"\\cot", ctan, true}, {"\\arcsin", casin}, {"\\arccos", cacos},
                 {"\\arctan", catan},   {"\\ln", clog},        {"\\exp", cexp}};

static const char *const GREEK[] = {"\\alpha",  "\\beta", "\\gamma", "\\delta", "\\theta",
                                    "\\lambda", "\\mu",   "\\phi",   "\\omega"};

static Value refuse(Parser *parser) {
    parser->failed = true;
    parser->rest.start = parser->rest.end;
    return 1;
}

static bool eat(Parser *parser, const char *token) {
    return latex_eat(&parser->rest, token);
}

static Value parse_sum(Parser *parser);
static Value parse_atom(Parser *parser);
static Value parse_power(Parser *parser);

static Value parse_until(Parser *parser, const char *close) {
    Value inside = parse_sum(parser);
    return eat(parser, close) ? inside : refuse(parser);
}

static Value arbitrary(const Parser *parser, uint64_t name) {
    return 0.6 + random_unit(random_at(name, (uint64_t)parser->point));
}

static Value parse_variable(Parser *parser, uint64_t name) {
    if (!eat(parser, "_"))
        return name == 'i' ? I : name == 'e' ? M_E : arbitrary(parser, name);
    bool braced = eat(parser, "{");
    do {
        if (span_size(parser->rest) == 0)
            return refuse(parser);
        name = random_at(name, (unsigned char)*parser->rest.start++);
    } while (braced && !eat(parser, "}"));
    return arbitrary(parser, name);
}

// A zero with a minus sign would put a negative number on the wrong side of the cut.
static Value power(Value base, Value exponent) {
    if (cimag(base) != 0)
        return cpow(base, exponent);
    bool real = cimag(exponent) == 0 && (creal(base) >= 0 || creal(exponent) == floor(creal(exponent)));
    return real ? pow(creal(base), creal(exponent)) : cpow(creal(base), exponent);
}

static Value parse_root(Parser *parser) {
    Value degree = eat(parser, "[") ? parse_until(parser, "]") : 2, inside = parse_atom(parser);
    bool stays_real = cimag(inside) == 0 && creal(inside) < 0 && fmod(creal(degree), 2) == 1;
    return stays_real ? -power(-inside, 1 / degree) : power(inside, 1 / degree);
}

static Value factorial(Parser *parser, Value value) {
    double count = creal(value), product = 1;
    if (value != floor(count) || count < 0 || count > MAX_FACTORIAL)
        return refuse(parser);
    for (int factor = 2; factor <= (int)count; factor++)
        product *= factor;
    return product;
}

// \sin 2x is the sine of 2x.
static Value parse_operand(Parser *parser) {
    span_skip_spaces(&parser->rest);
    if (is_one_of(span_peek(parser->rest, 0), "({"))
        return parse_atom(parser);
    Value value = parse_power(parser);
    while (isalpha(span_peek(parser->rest, 0)))
        value *= parse_power(parser);
    return value;
}

// Without a base, a logarithm equals only logarithms without one.
static Value parse_logarithm(Parser *parser) {
    Value base = eat(parser, "_") ? parse_atom(parser) : 2 + arbitrary(parser, '_');
    return clog(parse_operand(parser)) / clog(base);
}

static Value parse_function(Parser *parser, size_t index) {
    Value exponent = eat(parser, "^") ? parse_atom(parser) : 1;
    if (creal(exponent) < 0) // the inverse function, not the reciprocal
        return refuse(parser);
    Value value = FUNCTIONS[index].apply(parse_operand(parser));
    return power(FUNCTIONS[index].inverted ? 1 / value : value, exponent);
}

static Value parse_command(Parser *parser) {
    if (eat(parser, "\\frac")) {
        Value above = parse_atom(parser);
        return above / parse_atom(parser);
    }
    if (eat(parser, "\\binom")) {
        Value all = parse_atom(parser), some = parse_atom(parser);
        Value ways = factorial(parser, all);
        ways /= factorial(parser, some);
        return ways / factorial(parser, all - some);
    }
    if (eat(parser, "\\sqrt"))
        return parse_root(parser);
    if (eat(parser, "\\log"))
        return parse_logarithm(parser);
    for (size_t i = 0; i < LENGTH(FUNCTIONS); i++)
        if (eat(parser, FUNCTIONS[i].name))
            return parse_function(parser, i);
    for (size_t i = 0; i < LENGTH(GREEK); i++)
        if (eat(parser, GREEK[i]))
            return parse_variable(parser, i);
    return eat(parser, "\\pi") ? M_PI : refuse(parser);
}

static Value parse_primary(Parser *parser) {
    if (eat(parser, "("))
        return parse_until(parser, ")");
    if (eat(parser, "{"))
        return parse_until(parser, "}");
    if (isalpha(span_peek(parser->rest, 0)))
        return parse_variable(parser, (unsigned char)*parser->rest.start++);
    Rational number;
    if (!number_eat_decimal(&parser->rest, DIGITS_PLAIN, &number))
        return parse_command(parser);
    return rational_is_known(number) ? (double)number.numerator / (double)number.denominator : refuse(parser);
}

static Value parse_atom(Parser *parser) {
    if (parser->depth == MAX_DEPTH)
        return refuse(parser);
    parser->depth++;
    Value value = parse_primary(parser);
    parser->depth--;
    return value;
}

static Value parse_power(Parser *parser) {
    Value value = parse_atom(parser);
    if (span_eat(&parser->rest, "!"))
        value = factorial(parser, value);
    TextSpan rest = parser->rest;
    if (!latex_eat(&rest, "^"))
        return value;
    parser->rest = rest;
    double sign = eat(parser, "-") ? -1 : 1;
    return power(value, sign * parse_atom(parser));
}

// 0 if there is none.
static int eat_sign(Parser *parser) {
    if (parser->sign && eat(parser, "\\pm"))
        return parser->sign;
    return eat(parser, "+") ? 1 : eat(parser, "-") ? -1 : 0;
}

static Value parse_signed(Parser *parser) {
    return eat_sign(parser) < 0 ? -parse_power(parser) : parse_power(parser);
}

// Neighbours multiply, unless the second is a number: "2 3" is not 6.
static bool begins_factor(TextSpan text) {
    return !latex_eat(&text, "\\pm") &&
           (isalpha(span_peek(text, 0)) || is_one_of(span_peek(text, 0), "({\\"));
}

static Value parse_product(Parser *parser) {
    for (Value value = parse_signed(parser);;) {
        if (eat(parser, "/"))
            value /= parse_signed(parser);
        else if (eat(parser, "*") || begins_factor(parser->rest))
            value *= parse_signed(parser);
        else
            return value;
    }
}

static Value parse_sum(Parser *parser) {
    Value value = parse_product(parser);
    for (int sign; (sign = eat_sign(parser));)
        value += sign * parse_product(parser);
    return value;
}

double complex formula_value(Formula formula, int point) {
    Parser parser = {formula.text, formula.sign, point};
    Value value = parse_sum(&parser);
    return parser.failed || span_size(parser.rest) > 0 || !isfinite(cabs(value)) ? NAN : value;
}
