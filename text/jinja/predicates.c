// Jinja's tests: what may follow `is`.
#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/letter_case.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

#define KIND(name) (1 << VALUE_##name)

// Jinja asks Python's protocols, several of which an undefined value follows.
enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
    NUMBERS = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
};

// The variant is a set of kinds.
static Value has_kind(const Call *call) {
    return value_bool(call->variant & (1 << call->self.kind));
}

static Value is_exactly(const Call *call) {
    return value_bool(call->self.kind == VALUE_BOOL && call->self.integer == call->variant);
}

// The variant is the operator.
static Value compares(const Call *call) {
    return value_operate(call->pass, (Operator)call->variant, call->self, call->given[0]);
}

// The variant is the remainder.
static Value leaves_remainder(const Call *call) {
    Value divisor = builtin_given_or(call, 0, value_int(2));
    Value rest = value_operate(call->pass, OPERATOR_REMAINDER, call->self, divisor);
    return value_bool(value_equal(call->pass, rest, value_int(call->variant)));
}

// The variant is the case.
static Value has_case(const Call *call) {
    Str text = value_text(call->pass, call->self);
    bool is_lower = str_equal(text, str_change_case(call->pass, text, CASE_LOWER));
    bool is_upper = str_equal(text, str_change_case(call->pass, text, CASE_UPPER));
    return value_bool(is_lower != is_upper && is_lower == (call->variant == CASE_LOWER));
}

static Value is_same(const Call *call) {
    Value other = call->given[0];
    if (other.kind != VALUE_NONE && other.kind != VALUE_BOOL)
        pass_fail(call->pass, "'sameas' is supported only with none, true and false");
    return value_bool(call->self.kind == other.kind && value_equal(call->pass, call->self, other));
}

const Builtin JINJA_TESTS[] = {
    {"defined", has_kind, ~KIND(UNDEFINED)},
    {"undefined", has_kind, KIND(UNDEFINED)},
    {"none", has_kind, KIND(NONE)},
    {"boolean", has_kind, KIND(BOOL)},
    {"integer", has_kind, KIND(INT)},
    {"float", has_kind, KIND(FLOAT)},
    {"number", has_kind, NUMBERS},
    {"string", has_kind, KIND(STRING)},
    {"mapping", has_kind, KIND(DICT)},
    {"sequence", has_kind, SEQUENCES},
    {"iterable", has_kind, ITERABLES},
    {"callable", has_kind, CALLABLES},
    {"true", is_exactly, true},
    {"false", is_exactly, false},
    {"sameas", is_same, .required = 1, {"other"}},
    {"lower", has_case, CASE_LOWER},
    {"upper", has_case, CASE_UPPER},
    {"even", leaves_remainder, 0},
    {"odd", leaves_remainder, 1},
    {"divisibleby", leaves_remainder, 0, .required = 1, {"num"}},
    {"in", compares, OPERATOR_IN, .required = 1, {"seq"}},
    {"==", compares, OPERATOR_EQUAL, .required = 1, {"other"}},
    {"eq", compares, OPERATOR_EQUAL, .required = 1, {"other"}},
    {"equalto", compares, OPERATOR_EQUAL, .required = 1, {"other"}},
    {"!=", compares, OPERATOR_UNEQUAL, .required = 1, {"other"}},
    {"ne", compares, OPERATOR_UNEQUAL, .required = 1, {"other"}},
    {"<", compares, OPERATOR_LESS, .required = 1, {"other"}},
    {"lt", compares, OPERATOR_LESS, .required = 1, {"other"}},
    {"lessthan", compares, OPERATOR_LESS, .required = 1, {"other"}},
    {"<=", compares, OPERATOR_LESS_OR_EQUAL, .required = 1, {"other"}},
    {"le", compares, OPERATOR_LESS_OR_EQUAL, .required = 1, {"other"}},
    {">", compares, OPERATOR_GREATER, .required = 1, {"other"}},
    {"gt", compares, OPERATOR_GREATER, .required = 1, {"other"}},
    {"greaterthan", compares, OPERATOR_GREATER, .required = 1, {"other"}},
    {">=", compares, OPERATOR_GREATER_OR_EQUAL, .required = 1, {"other"}},
    {"ge", compares, OPERATOR_GREATER_OR_EQUAL, .required = 1, {"other"}},
    {NULL},
};
