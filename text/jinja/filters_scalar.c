// The filters that take their input whole: as a text, a number or any value.
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/letter_case.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/tojson.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_INDENT = 4, MOST_ROUNDED_DIGITS = 100 };

static Str input_text(const Call *call) {
    return value_text(call->pass, call->self);
}

static Value or_default(const Call *call) {
    bool lacking =
        call->self.kind == VALUE_UNDEFINED || (value_truth(call->given[1]) && !value_truth(call->self));
    return lacking ? builtin_given_or(call, 0, value_string(str_of(""))) : call->self;
}

static Value to_string(const Call *call) {
    return value_string_like(call->self, input_text(call));
}

static Value to_json(const Call *call) {
    JsonOptions options = {call->given[0], call->given[1], call->given[2], call->given[3]};
    return value_string(value_to_json(call->pass, call->self, options));
}

static Value safe(const Call *call) {
    return (Value){.kind = VALUE_STRING, .markup = true, .string = input_text(call)};
}

static Value escape(const Call *call) {
    return value_escape(call->pass, call->self);
}

// The variant is the case.
static Value change_case(const Call *call) {
    Str text = str_change_case(call->pass, input_text(call), (LetterCase)call->variant);
    return call->variant == CASE_JINJA_TITLE ? value_string(text) : value_string_like(call->self, text);
}

static Value trim(const Call *call) {
    Str text = input_text(call);
    if (!value_is_given(call->given[0]))
        return value_string_like(call->self, str_trim(text, SIDE_BOTH));
    Str characters = value_need_string(call->pass, call->given[0]);
    return value_string_like(call->self, str_strip(call->pass, text, characters, SIDE_BOTH));
}

static Value replace(const Call *call) {
    Pass *pass = call->pass;
    int64_t limit = value_is_given(call->given[2]) ? value_need_int(pass, call->given[2]) : -1;
    return value_string(str_replace(pass, input_text(call), value_text(pass, call->given[0]),
                                    value_text(pass, call->given[1]), limit));
}

static Value format(const Call *call) {
    if (call->rest.named.keys.count)
        pass_fail(call->pass, "'format' with named arguments is not supported");
    Value arguments = value_sequence_of(call->pass, VALUE_TUPLE, call->rest.positional);
    return value_string(value_format_percent(call->pass, call->self, arguments));
}

static Value indent(const Call *call) {
    Pass *pass = call->pass;
    Str indentation = value_indentation(pass, builtin_given_or(call, 0, value_int(DEFAULT_INDENT)));
    // With one more newline, a last line that is empty counts too.
    Str rest = value_operate(pass, OPERATOR_ADD, call->self, value_string(str_of("\n"))).string;
    StrBuilder out = {.pass = pass};
    for (bool first = true; rest.size; first = false) {
        Str line = str_take_line(&rest, false);
        str_add_text(&out, first ? "" : "\n");
        if (first ? value_truth(call->given[1]) : line.size || value_truth(call->given[2]))
            str_add(&out, indentation);
        str_add(&out, line);
    }
    return value_string_like(call->self, str_built(&out));
}

// The number that a value is or spells; VALUE_ABSENT if there is none.
static Value as_number(Pass *pass, Value value) {
    value_need_defined(pass, value);
    if (value.kind != VALUE_STRING)
        return value_is_number(value) ? value : (Value){0};
    Str trimmed = str_trim(value.string, SIDE_BOTH);
    const char *text = str_terminated(pass, trimmed);
    if (!trimmed.size || strpbrk(text, "xX(")) // C reads hexadecimal and nan(...), and Python does not
        return (Value){0};
    char *end = NULL;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (end == text + trimmed.size && !errno)
        return value_int(integer);
    double real = strtod(text, &end);
    return end == text + trimmed.size ? value_float(real) : (Value){0};
}

static Value to_int(const Call *call) {
    Value number = as_number(call->pass, call->self);
    if (value_is_integer(number))
        return value_int(number.integer);
    if (number.kind == VALUE_ABSENT || !isfinite(number.real))
        return builtin_given_or(call, 0, value_int(0));
    if (fabs(number.real) >= 0x1p63)
        pass_fail(call->pass, "the result does not fit in 64 bits");
    return value_int((int64_t)number.real);
}

static Value to_float(const Call *call) {
    Value number = as_number(call->pass, call->self);
    if (number.kind == VALUE_ABSENT)
        return builtin_given_or(call, 0, value_float(0));
    return value_float(value_need_real(call->pass, number));
}

static Value absolute(const Call *call) {
    bool negative = signbit(value_need_real(call->pass, call->self));
    return value_signed(call->pass, negative ? OPERATOR_SUBTRACT : OPERATOR_ADD, call->self);
}

static Value rounded(const Call *call) {
    Pass *pass = call->pass;
    double real = value_need_real(pass, call->self);
    int64_t digits = value_need_int(pass, builtin_given_or(call, 0, value_int(0)));
    if (digits < 0 || digits > MOST_ROUNDED_DIGITS)
        pass_fail(pass, "'round' supports 0 to %d digits", MOST_ROUNDED_DIGITS);
    if (value_is_integer(call->self))
        return value_int(call->self.integer);
    // printf rounds the exact value, with ties to even, as Python does.
    StrBuilder text = {.pass = pass};
    str_add_format(&text, "%.*f", (int)digits, real);
    return value_float(strtod(str_terminated(pass, str_built(&text)), NULL));
}

const Builtin JINJA_SCALAR_FILTERS[] = {
    {"tojson", to_json, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"default", or_default, .parameters = {"default_value", "boolean"}},
    {"d", or_default, .parameters = {"default_value", "boolean"}},
    {"string", to_string},
    {"safe", safe},
    {"escape", escape},
    {"e", escape},
    {"lower", change_case, CASE_LOWER},
    {"upper", change_case, CASE_UPPER},
    {"capitalize", change_case, CASE_CAPITALIZED},
    {"title", change_case, CASE_JINJA_TITLE},
    {"trim", trim, .parameters = {"chars"}},
    {"replace", replace, .required = 2, {"old", "new", "count"}},
    {"format", format, .variadic = true},
    {"indent", indent, .parameters = {"width", "first", "blank"}},
    {"int", to_int, .parameters = {"default"}},
    {"float", to_float, .parameters = {"default"}},
    {"abs", absolute},
    {"round", rounded, .parameters = {"precision"}},
    {NULL},
};
