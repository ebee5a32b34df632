#include "text/jinja/operators.h"

#include "text/jinja/compare.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"

#include <math.h>

static const char *const VERBS[] = {
    [OPERATOR_ADD] = "add",
    [OPERATOR_SUBTRACT] = "subtract",
    [OPERATOR_MULTIPLY] = "multiply",
    [OPERATOR_DIVIDE] = "divide",
    [OPERATOR_FLOOR_DIVIDE] = "divide",
    [OPERATOR_REMAINDER] = "divide",
    [OPERATOR_POWER] = "take a power of",
};

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return true;
    }
    return false;
}

// Python rounds a quotient down, so a remainder has the sign of the divisor.
static bool division_overflows(Operator op, int64_t a, int64_t b, int64_t *result) {
    REQUIRE(b != 0);
    if (a == INT64_MIN && b == -1)
        return true;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = op == OPERATOR_FLOOR_DIVIDE ? a / b - rounded_up : a % b + rounded_up * b;
    return false;
}

static bool integers_overflow(Operator op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case OPERATOR_ADD:
        return __builtin_add_overflow(a, b, result);
    case OPERATOR_SUBTRACT:
        return __builtin_sub_overflow(a, b, result);
    case OPERATOR_MULTIPLY:
        return __builtin_mul_overflow(a, b, result);
    case OPERATOR_POWER:
        return power_overflows(a, b, result);
    default:
        return division_overflows(op, a, b, result);
    }
}

static double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double operate_on_reals(Operator op, double a, double b) {
    switch (op) {
    case OPERATOR_ADD:
        return a + b;
    case OPERATOR_SUBTRACT:
        return a - b;
    case OPERATOR_MULTIPLY:
        return a * b;
    case OPERATOR_DIVIDE:
        return a / b;
    case OPERATOR_FLOOR_DIVIDE:
        return copysign(round((a - real_remainder(a, b)) / b), a / b);
    case OPERATOR_REMAINDER:
        return real_remainder(a, b);
    default:
        return pow(a, b);
    }
}

static Value operate_on_numbers(Pass *pass, Operator op, Value a, Value b) {
    if ((op == OPERATOR_DIVIDE || op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_REMAINDER) && !value_truth(b))
        pass_fail(pass, "division by zero");
    if (value_is_integer(a) && value_is_integer(b) && op != OPERATOR_DIVIDE &&
        !(op == OPERATOR_POWER && b.integer < 0)) {
        int64_t result = 0;
        if (integers_overflow(op, a.integer, b.integer, &result))
            pass_fail(pass, "the result does not fit in 64 bits");
        return value_int(result);
    }
    double result = operate_on_reals(op, value_need_real(pass, a), value_need_real(pass, b));
    if (op == OPERATOR_POWER && !isfinite(result))
        pass_fail(pass, "the power is not a finite real number");
    return value_float(result);
}

static Str concatenated(Pass *pass, Str a, Str b) {
    StrBuilder out = {.pass = pass};
    out.data = pass_grow(pass, NULL, &out.capacity, a.size + b.size, 1);
    str_add(&out, a);
    str_add(&out, b);
    return str_built(&out);
}

static void extend(Pass *pass, List *list, const List *more) {
    for (size_t i = 0; i < more->count; i++)
        value_push(pass, list, more->items[i]);
}

static bool is_joinable(Value value) {
    return value.kind == VALUE_STRING || value.kind == VALUE_LIST || value.kind == VALUE_TUPLE;
}

static Value joined(Pass *pass, Value a, Value b) {
    if (a.markup || b.markup) {
        a = value_escape(pass, a);
        b = value_escape(pass, b);
    }
    if (a.kind == VALUE_STRING)
        return value_string_like(a, concatenated(pass, a.string, b.string));
    Value result = value_sequence(pass, a.kind);
    extend(pass, result.list, a.list);
    extend(pass, result.list, b.list);
    return result;
}

static Value repeated(Pass *pass, Value value, int64_t times) {
    if (value.kind == VALUE_STRING) {
        StrBuilder out = {.pass = pass};
        str_add_repeated(&out, value.string, times);
        return value_string_like(value, str_built(&out));
    }
    Value result = value_sequence(pass, value.kind);
    for (int64_t i = 0; value.list->count && i < times; i++)
        extend(pass, result.list, value.list);
    return result;
}

static Value calculate(Pass *pass, Operator op, Value left, Value right) {
    if (value_is_number(left) && value_is_number(right))
        return operate_on_numbers(pass, op, left, right);
    if (op == OPERATOR_ADD && left.kind == right.kind && is_joinable(left))
        return joined(pass, left, right);
    if (op == OPERATOR_MULTIPLY && is_joinable(left) && value_is_integer(right))
        return repeated(pass, left, right.integer);
    if (op == OPERATOR_MULTIPLY && value_is_integer(left) && is_joinable(right))
        return repeated(pass, right, left.integer);
    if (op == OPERATOR_REMAINDER && left.kind == VALUE_STRING)
        return value_string(value_format_percent(pass, left, right));
    value_need_defined(pass, left);
    value_need_defined(pass, right);
    pass_fail(pass, "cannot %s %s and %s", VERBS[op], value_type_name(left), value_type_name(right));
}

Value value_operate(Pass *pass, Operator op, Value left, Value right) {
    switch (op) {
    case OPERATOR_CONCATENATE:
        return value_string(concatenated(pass, value_text(pass, left), value_text(pass, right)));
    case OPERATOR_EQUAL:
        return value_bool(value_equal(pass, left, right));
    case OPERATOR_UNEQUAL:
        return value_bool(!value_equal(pass, left, right));
    case OPERATOR_LESS:
        return value_bool(value_less(pass, left, right));
    case OPERATOR_LESS_OR_EQUAL:
        return value_bool(value_less(pass, left, right) || value_equal(pass, left, right));
    case OPERATOR_GREATER:
        return value_operate(pass, OPERATOR_LESS, right, left);
    case OPERATOR_GREATER_OR_EQUAL:
        return value_operate(pass, OPERATOR_LESS_OR_EQUAL, right, left);
    case OPERATOR_IN:
        return value_bool(value_contains(pass, right, left));
    case OPERATOR_NOT_IN:
        return value_bool(!value_contains(pass, right, left));
    default:
        return calculate(pass, op, left, right);
    }
}

Value value_signed(Pass *pass, Operator sign, Value number) {
    if (value_is_integer(number))
        return operate_on_numbers(pass, sign, value_int(0), number);
    double real = value_need_real(pass, number);
    return value_float(sign == OPERATOR_SUBTRACT ? -real : real);
}
