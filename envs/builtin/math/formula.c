#include "envs/builtin/math/formula.h"

#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/math/numeral.h"

enum { MAX_DEPTH = 32, MAX_FACTORS = 10000 };

typedef struct {
    TextSpan rest;
    int sign, point, depth;
    int64_t factors; // of all factorials so far
    bool in_bars, has_variables, failed;
} Parser;

// True steps would agree at nearby points where their arguments differ. These agree only where those do.
static double complex stand_in_for_floor(double complex x) {
    return x + csin(x + 1);
}

static double complex stand_in_for_ceiling(double complex x) {
    return x + csin(x + 2);
}

static const struct {
    const char *name;
    double complex (*apply)(double complex);
    bool inverted;
} FUNCTIONS[] = {{"\\sin", csin},
                 {"\\cos", ccos},
                 {"\\tan", ctan},
                 {"\\csc", csin, true},
                 {"\\sec", ccos, true},
                 {"\\cot", ctan, true},
                 {"\\arcsin", casin},
                 {"\\arccos", cacos},
                 {"\\arctan", catan},
                 {"\\sinh", csinh},
                 {"\\cosh", ccosh},
                 {"\\tanh", ctanh},
                 {"\\ln", clog},
                 {"\\exp", cexp},
                 {"\\floor", stand_in_for_floor},
                 {"\\ceil", stand_in_for_ceiling}};

static const char GREEK[] = "^" COMMAND(
    "alpha|beta|[gG]amma|[dD]elta|epsilon|zeta|eta|[tT]heta|kappa|[lL]ambda|mu|nu|xi|rho|[sS]igma|"
    "tau|[pP]hi|chi|[pP]si|[oO]mega|hbar|ell");

static Amount refuse(Parser *parser) {
    parser->failed = true;
    parser->rest.start = parser->rest.end;
    return AMOUNT_NONE;
}

static bool eat(Parser *parser, const char *token) {
    return latex_eat(&parser->rest, token);
}

static Amount parse_sum(Parser *parser);
static Amount parse_atom(Parser *parser);
static Amount parse_power(Parser *parser);

static Amount parse_until(Parser *parser, const char *close) {
    bool was_in_bars = parser->in_bars;
    parser->in_bars = *close == '|';
    Amount inside = parse_sum(parser);
    parser->in_bars = was_in_bars;
    return eat(parser, close) ? inside : refuse(parser);
}

// The first two points that are not near 1 lie far out on each side, beyond where a formula bends.
static Amount arbitrary(Parser *parser, uint64_t name) {
    uint64_t key = random_at(name, (uint64_t)parser->point);
    double value = 0.6 + random_unit(key);
    int far = parser->point - FORMULA_NEAR_POINTS;
    if (far >= 0)
        value *= far < 2 ? 1e4 : pow(10, 3 * random_unit(random_at(key, 0)) - 1);
    if (far == 1 || (far > 1 && random_below(random_at(key, 1), 2)))
        value = -value;
    parser->has_variables = true;
    return amount_symbol(key, value);
}

static Amount parse_variable(Parser *parser, uint64_t name) {
    if (!eat(parser, "_"))
        return name == 'i'   ? amount_inexact(I)
               : name == 'e' ? amount_symbol(random_at('e', 0), M_E)
                             : arbitrary(parser, name);
    bool braced = eat(parser, "{");
    do {
        if (span_size(parser->rest) == 0)
            return refuse(parser);
        name = random_at(name, (unsigned char)*parser->rest.start++);
    } while (braced && !eat(parser, "}"));
    return arbitrary(parser, name);
}

static Amount parse_root(Parser *parser) {
    Amount degree = eat(parser, "[") ? parse_until(parser, "]") : amount_whole(2),
           inside = parse_atom(parser);
    Amount exponent = amount_divide(amount_whole(1), degree);
    bool stays_real =
        cimag(inside.rounded) == 0 && creal(inside.rounded) < 0 && fmod(creal(degree.rounded), 2) == 1;
    return stays_real ? amount_negate(amount_power(amount_negate(inside), exponent))
                      : amount_power(inside, exponent);
}

static Amount factorial(Parser *parser, Amount value) {
    int64_t count;
    if (!amount_is_whole(value, &count))
        return cimag(value.rounded) == 0 ? amount_inexact(tgamma(creal(value.rounded) + 1)) : refuse(parser);
    if (count < 0 || (parser->factors += count) > MAX_FACTORS)
        return refuse(parser);
    Amount product = amount_whole(1);
    for (int64_t factor = 2; factor <= count; factor++)
        product = amount_multiply(product, amount_whole(factor));
    return product;
}

static Amount parse_binomial(Parser *parser) {
    Amount all = parse_atom(parser), some = parse_atom(parser);
    Amount ways = factorial(parser, all);
    ways = amount_divide(ways, factorial(parser, some));
    return amount_divide(ways, factorial(parser, amount_subtract(all, some)));
}

// \sin 2x is the sine of 2x.
static double complex parse_operand(Parser *parser) {
    span_skip_spaces(&parser->rest);
    if (is_one_of(span_peek(parser->rest, 0), "({"))
        return parse_atom(parser).rounded;
    Amount value = parse_power(parser);
    while (isalpha(span_peek(parser->rest, 0)))
        value = amount_multiply(value, parse_power(parser));
    return value.rounded;
}

// Without a base, a logarithm equals only logarithms without one.
static Amount parse_logarithm(Parser *parser) {
    double complex base = eat(parser, "_") ? parse_atom(parser).rounded : 2 + random_unit(random_at('_', 0));
    return amount_inexact(clog(parse_operand(parser)) / clog(base));
}

static Amount parse_function(Parser *parser, size_t index) {
    Amount exponent = eat(parser, "^") ? parse_atom(parser) : amount_whole(1);
    if (creal(exponent.rounded) < 0) // the inverse function, not the reciprocal
        return refuse(parser);
    double complex value = FUNCTIONS[index].apply(parse_operand(parser));
    return amount_power(amount_inexact(FUNCTIONS[index].inverted ? 1 / value : value), exponent);
}

static Amount parse_command(Parser *parser) {
    if (eat(parser, "\\frac")) {
        Amount above = parse_atom(parser);
        return amount_divide(above, parse_atom(parser));
    }
    if (eat(parser, "\\binom"))
        return parse_binomial(parser);
    if (eat(parser, "\\sqrt"))
        return parse_root(parser);
    if (eat(parser, "\\log"))
        return parse_logarithm(parser);
    for (size_t i = 0; i < LENGTH(FUNCTIONS); i++)
        if (eat(parser, FUNCTIONS[i].name))
            return parse_function(parser, i);
    if (eat(parser, "\\pi"))
        return amount_symbol(random_at(0, 'p'), M_PI);
    RegexMatch letter;
    if (!regex_find(parser->rest, GREEK, &letter))
        return refuse(parser);
    uint64_t name = 0;
    while (parser->rest.start < letter.group[0].end)
        name = random_at(name, (unsigned char)*parser->rest.start++);
    return parse_variable(parser, name);
}

static Amount parse_primary(Parser *parser) {
    if (eat(parser, "("))
        return parse_until(parser, ")");
    if (eat(parser, "{"))
        return parse_until(parser, "}");
    if (eat(parser, "|"))
        return amount_inexact(cabs(parse_until(parser, "|").rounded));
    if (isalpha(span_peek(parser->rest, 0)))
        return parse_variable(parser, (unsigned char)*parser->rest.start++);
    Amount value;
    return numeral_eat_decimal(&parser->rest, &value) ? value : parse_command(parser);
}

static Amount parse_atom(Parser *parser) {
    if (parser->depth == MAX_DEPTH)
        return refuse(parser);
    parser->depth++;
    Amount value = parse_primary(parser);
    parser->depth--;
    return value;
}

static Amount parse_power(Parser *parser) {
    Amount value = parse_atom(parser);
    if (span_eat(&parser->rest, "!"))
        value = factorial(parser, value);
    TextSpan rest = parser->rest;
    if (!latex_eat(&rest, "^"))
        return value;
    parser->rest = rest;
    return amount_power(value, eat(parser, "-") ? amount_negate(parse_atom(parser)) : parse_atom(parser));
}

// 0 if there is none.
static int eat_sign(Parser *parser) {
    if (parser->sign && eat(parser, "\\pm"))
        return parser->sign;
    return eat(parser, "+") ? 1 : eat(parser, "-") ? -1 : 0;
}

static Amount parse_signed(Parser *parser) {
    return eat_sign(parser) < 0 ? amount_negate(parse_power(parser)) : parse_power(parser);
}

// Neighbours multiply, unless the second is a number: "2 3" is not 6.
static bool begins_factor(const Parser *parser) {
    TextSpan text = parser->rest;
    return !latex_eat(&text, "\\pm") &&
           (isalpha(span_peek(text, 0)) || is_one_of(span_peek(text, 0), parser->in_bars ? "({\\" : "({\\|"));
}

static Amount parse_product(Parser *parser) {
    for (Amount value = parse_signed(parser);;) {
        if (eat(parser, "/"))
            value = amount_divide(value, parse_signed(parser));
        else if (eat(parser, "*") || begins_factor(parser))
            value = amount_multiply(value, parse_signed(parser));
        else
            return value;
    }
}

static Amount parse_sum(Parser *parser) {
    Amount value = parse_product(parser);
    for (int sign; (sign = eat_sign(parser));)
        value = (sign < 0 ? amount_subtract : amount_add)(value, parse_product(parser));
    return value;
}

static Amount parse_all(Parser *parser) {
    Amount value = parse_sum(parser);
    return parser->failed || span_size(parser->rest) > 0 ? refuse(parser) : value;
}

Amount formula_value(Formula formula, int point) {
    Numeral numeral;
    return numeral_read(formula, &numeral) ? numeral.value
                                           : parse_all(&(Parser){formula.text, formula.sign, point});
}

bool formula_has_variables(Formula formula) {
    Parser parser = {formula.text, formula.sign};
    parse_all(&parser);
    return parser.has_variables && !parser.failed;
}
