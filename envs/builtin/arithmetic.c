#include "envs/builtin/arithmetic.h"

#include "base/memory.h"
#include "envs/builtin/number.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_BYTES = 4096, MAX_DEPTH = 64 };

// Keeps the first complaint, and then has no text left.
typedef struct {
    TextSpan rest;
    int depth;
    Error *error;
    bool ok;
} Parser;

static const struct {
    const char *name;
    double (*apply)(double);
} FUNCTIONS[] = {{"sqrt", sqrt}, {"exp", exp}, {"log10", log10}, {"log2", log2}, {"log", log},
                 {"ln", log},    {"sin", sin}, {"cos", cos},     {"tan", tan}};

static Quantity inexact(double real) {
    return (Quantity){RATIONAL_UNKNOWN, real};
}

static Quantity refuse(Parser *parser, const char *cause) {
    parser->ok = parser->ok && error_set(parser->error, "%s", cause);
    parser->rest.start = parser->rest.end;
    return inexact(1);
}

// The exact value, where there is one, keeps roundings from adding up.
static Quantity settle(Parser *parser, Rational exact, double real) {
    if (rational_is_known(exact))
        return (Quantity){exact, (double)exact.numerator / (double)exact.denominator};
    if (!isfinite(real))
        return refuse(parser, isnan(real) ? "the result is not a real number" : "the result is out of range");
    return inexact(real);
}

static Quantity negate(Quantity a) {
    return (Quantity){rational_negate(a.exact), -a.real};
}

static Quantity add(Parser *parser, Quantity a, Quantity b) {
    return settle(parser, rational_add(a.exact, b.exact), a.real + b.real);
}

static Quantity multiply(Parser *parser, Quantity a, Quantity b) {
    return settle(parser, rational_multiply(a.exact, b.exact), a.real * b.real);
}

static Quantity divide(Parser *parser, Quantity a, Quantity b) {
    if (b.real == 0)
        return refuse(parser, "division by zero");
    return settle(parser, rational_divide(a.exact, b.exact), a.real / b.real);
}

static Quantity round_down(Parser *parser, Quantity a) {
    return settle(parser, rational_floor(a.exact), floor(a.real));
}

// It takes the divisor's sign. Past 2^53 a double no longer has the digits that decide it.
static Quantity modulo(Parser *parser, Quantity a, Quantity b) {
    Quantity rest = add(parser, a, negate(multiply(parser, b, round_down(parser, divide(parser, a, b)))));
    if (!rational_is_known(rest.exact) && fabs(a.real) > 0x1p53)
        return refuse(parser, "the number is too large for an exact remainder");
    return rest;
}

static bool eat(Parser *parser, const char *token) {
    return span_eat_token(&parser->rest, token);
}

static Quantity parse_sum(Parser *parser);

static Quantity parse_group(Parser *parser) {
    if (!eat(parser, "("))
        return refuse(parser, "expected a number, a known function or \"(\"");
    Quantity inside = parse_sum(parser);
    return eat(parser, ")") ? inside : refuse(parser, "expected an operator or \")\"");
}

static Quantity parse_number(Parser *parser) {
    const char *start = parser->rest.start;
    Rational exact;
    if (!number_eat_decimal(&parser->rest, DIGITS_GROUPED, &exact))
        return refuse(parser, "expected a digit");
    number_eat_exponent(&parser->rest, &exact);
    if (rational_is_known(exact))
        return settle(parser, exact, 0);
    char *digits = NEW(char, (size_t)(parser->rest.start - start) + 1), *end = digits;
    for (; start < parser->rest.start; start++)
        if (is_one_of((unsigned char)*start, "0123456789.eE+-"))
            *end++ = *start;
    double real = strtod(digits, NULL);
    free(digits);
    return settle(parser, exact, real);
}

static Quantity parse_atom(Parser *parser) {
    span_skip_spaces(&parser->rest);
    if (is_one_of(span_peek(parser->rest, 0), "0123456789."))
        return parse_number(parser);
    for (size_t i = 0; i < LENGTH(FUNCTIONS); i++)
        if (eat(parser, FUNCTIONS[i].name))
            return settle(parser, RATIONAL_UNKNOWN, FUNCTIONS[i].apply(parse_group(parser).real));
    if (eat(parser, "floor"))
        return round_down(parser, parse_group(parser));
    if (eat(parser, "ceil"))
        return negate(round_down(parser, negate(parse_group(parser))));
    if (eat(parser, "abs")) {
        Quantity inside = parse_group(parser);
        return inside.real < 0 ? negate(inside) : inside;
    }
    if (eat(parser, "pi"))
        return inexact(M_PI);
    return eat(parser, "e") ? inexact(M_E) : parse_group(parser);
}

static Quantity parse_signed(Parser *parser);

static Quantity parse_power(Parser *parser) {
    Quantity base = parse_atom(parser);
    if (!eat(parser, "**") && !eat(parser, "^"))
        return base;
    Quantity exponent = parse_signed(parser);
    return settle(parser, rational_power(base.exact, exponent.exact), pow(base.real, exponent.real));
}

static Quantity parse_signed(Parser *parser) {
    if (parser->depth == MAX_DEPTH)
        return refuse(parser, "the expression is nested too deeply");
    parser->depth++;
    Quantity value = eat(parser, "-")   ? negate(parse_signed(parser))
                     : eat(parser, "+") ? parse_signed(parser)
                                        : parse_power(parser);
    parser->depth--;
    return value;
}

static Quantity parse_product(Parser *parser) {
    for (Quantity value = parse_signed(parser);;) {
        if (eat(parser, "*") || eat(parser, "×"))
            value = multiply(parser, value, parse_signed(parser));
        else if (eat(parser, "//"))
            value = round_down(parser, divide(parser, value, parse_signed(parser)));
        else if (eat(parser, "/") || eat(parser, "÷"))
            value = divide(parser, value, parse_signed(parser));
        else if (eat(parser, "%"))
            value = modulo(parser, value, parse_signed(parser));
        else
            return value;
    }
}

static Quantity parse_sum(Parser *parser) {
    for (Quantity value = parse_product(parser);;) {
        if (eat(parser, "+"))
            value = add(parser, value, parse_product(parser));
        else if (eat(parser, "-"))
            value = add(parser, value, negate(parse_product(parser)));
        else
            return value;
    }
}

bool arithmetic_evaluate(TextSpan expression, Quantity *result, Error *error) {
    if (span_size(expression) > MAX_BYTES)
        return error_set(error, "the expression is longer than %d bytes", MAX_BYTES);
    Parser parser = {span_trim(expression), .error = error, .ok = true};
    *result = parse_sum(&parser);
    if (span_size(parser.rest) > 0)
        refuse(&parser, "expected an operator");
    return parser.ok;
}

void arithmetic_format(Quantity value, Buffer *out) {
    if (value.exact.denominator == 1)
        buffer_format(out, "%" PRId64, value.exact.numerator);
    else
        buffer_format(out, "%.12g", value.real == 0 ? 0 : value.real);
}
