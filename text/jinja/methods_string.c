// The methods of Python's str.
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/letter_case.h"

static Str string_at(const Call *call, int index) {
    return value_need_string(call->pass, call->given[index]);
}

// A limit that is left out is negative.
static int64_t limit_at(const Call *call, int index) {
    return value_need_int(call->pass, builtin_given_or(call, index, value_int(-1)));
}

// The part between the optional `start` and `end`, which follow the first parameter.
static Str searched_part(const Call *call) {
    return value_slice(call->pass, call->self, call->given[1], call->given[2], value_none()).string;
}

static ptrdiff_t find_from(Pass *pass, Str str, Str part, int side) {
    return side == SIDE_LEFT ? str_find(str, part) : str_find_last(pass, str, part);
}

// The variant is the case.
static Value change_case(const Call *call) {
    return value_string(str_change_case(call->pass, call->self.string, (LetterCase)call->variant));
}

// From here on, a variant is the side to work from.
static Value strip(const Call *call) {
    Sides sides = (Sides)call->variant;
    if (!value_is_given(call->given[0]))
        return value_string(str_trim(call->self.string, sides));
    return value_string(str_strip(call->pass, call->self.string, string_at(call, 0), sides));
}

static bool has_at(Str str, Str affix, int side) {
    return side == SIDE_LEFT ? str_starts(str, affix) : str_ends(str, affix);
}

static Value has_affix(const Call *call) {
    Str part = searched_part(call);
    Value wanted = call->given[0];
    List choices = wanted.kind == VALUE_TUPLE ? value_iterate(call->pass, wanted) : (List){&wanted, 1, 1};
    for (size_t i = 0; i < choices.count; i++)
        if (has_at(part, value_need_string(call->pass, choices.items[i]), call->variant))
            return value_bool(true);
    return value_bool(false);
}

static Value remove_affix(const Call *call) {
    Str str = call->self.string;
    Str affix = string_at(call, 0);
    if (!has_at(str, affix, call->variant))
        return call->self;
    return value_string(call->variant == SIDE_LEFT ? str_from(str, affix.size)
                                                   : str_part(str, 0, str.size - affix.size));
}

static Value find(const Call *call) {
    Str part = searched_part(call);
    ptrdiff_t at = find_from(call->pass, part, string_at(call, 0), call->variant);
    if (at < 0)
        return value_int(-1);
    Str before = str_part(call->self.string, 0, (size_t)(part.data + at - call->self.string.data));
    return value_int((int64_t)str_length(before));
}

static Value index_of(const Call *call) {
    Value found = find(call);
    if (found.integer < 0)
        pass_fail(call->pass, "'index' did not find the text");
    return found;
}

// Cuts `rest` at `separator`: returns the piece on `side`, and leaves the other.
static Str cut(Str *rest, Str separator, int side) {
    size_t at = (size_t)(separator.data - rest->data);
    Str before = str_part(*rest, 0, at);
    Str after = str_from(*rest, at + separator.size);
    *rest = side == SIDE_LEFT ? after : before;
    return side == SIDE_LEFT ? before : after;
}

// The separator nearest to `side`, within `rest`; its size is 0 if there is none.
static Str next_separator(const Call *call, Str rest) {
    Str separator = string_at(call, 0);
    if (!separator.size)
        pass_fail(call->pass, "the separator is empty");
    ptrdiff_t at = find_from(call->pass, rest, separator, call->variant);
    return at < 0 ? str_of("") : str_part(rest, (size_t)at, (size_t)at + separator.size);
}

// As above, for a character of white space.
static Str next_space(Str rest, int side) {
    for (size_t i = 0; i < rest.size; i++) {
        Str from = str_from(rest, side == SIDE_LEFT ? i : rest.size - 1 - i);
        size_t size = 0;
        if (code_is_space(str_next(from, &size)))
            return str_part(from, 0, size);
    }
    return str_of("");
}

static Value in_reading_order(const Call *call, Value pieces) {
    Value step = value_int(call->variant == SIDE_LEFT ? 1 : -1);
    return value_slice(call->pass, pieces, value_none(), value_none(), step);
}

static Value split(const Call *call) {
    bool at_spaces = !value_is_given(call->given[0]);
    int64_t limit = limit_at(call, 1);
    Value pieces = value_sequence(call->pass, VALUE_LIST);
    Str rest = call->self.string;
    for (;;) {
        if (at_spaces)
            rest = str_trim(rest, (Sides)call->variant);
        Str separator = at_spaces ? next_space(rest, call->variant) : next_separator(call, rest);
        if (!separator.size || (int64_t)pieces.list->count == limit)
            break;
        value_push(call->pass, pieces.list, value_string(cut(&rest, separator, call->variant)));
    }
    if (rest.size || !at_spaces)
        value_push(call->pass, pieces.list, value_string(rest));
    return in_reading_order(call, pieces);
}

static Value partition(const Call *call) {
    Str rest = call->self.string;
    Str separator = next_separator(call, rest);
    Value pieces = value_sequence(call->pass, VALUE_TUPLE);
    value_push(call->pass, pieces.list,
               value_string(separator.size ? cut(&rest, separator, call->variant) : rest));
    value_push(call->pass, pieces.list, value_string(separator));
    value_push(call->pass, pieces.list, value_string(separator.size ? rest : separator));
    return in_reading_order(call, pieces);
}

static Value split_lines(const Call *call) {
    Value lines = value_sequence(call->pass, VALUE_LIST);
    for (Str rest = call->self.string; rest.size;)
        value_push(call->pass, lines.list, value_string(str_take_line(&rest, value_truth(call->given[0]))));
    return lines;
}

static Value count(const Call *call) {
    Str rest = searched_part(call);
    Str part = string_at(call, 0);
    if (!part.size)
        return value_int((int64_t)str_length(rest) + 1);
    int64_t found = 0;
    for (ptrdiff_t at = 0; (at = str_find(rest, part)) >= 0; found++)
        rest = str_from(rest, (size_t)at + part.size);
    return value_int(found);
}

static Value replace(const Call *call) {
    return value_string(str_replace(call->pass, call->self.string, string_at(call, 0), string_at(call, 1),
                                    limit_at(call, 2)));
}

static Value join(const Call *call) {
    List items = value_iterate(call->pass, call->given[0]);
    StrBuilder out = {.pass = call->pass};
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            str_add(&out, call->self.string);
        str_add(&out, value_need_string(call->pass, items.items[i]));
    }
    return value_string(str_built(&out));
}

static Value format(const Call *call) {
    return value_string(
        value_format_braces(call->pass, call->self.string, &call->rest.positional, &call->rest.named));
}

static Value is_space(const Call *call) {
    return value_bool(call->self.string.size && !str_trim(call->self.string, SIDE_LEFT).size);
}

// The variant is the case.
static Value has_case(const Call *call) {
    Str test = str_of(call->variant == CASE_LOWER ? "lower" : "upper");
    return value_bool(builtin_test(call->pass, test, call->self, &(Arguments){0}));
}

const Builtin JINJA_STRING_METHODS[] = {
    {"strip", strip, SIDE_BOTH, .parameters = {"chars"}},
    {"lstrip", strip, SIDE_LEFT, .parameters = {"chars"}},
    {"rstrip", strip, SIDE_RIGHT, .parameters = {"chars"}},
    {"startswith", has_affix, SIDE_LEFT, .required = 1, {"prefix", "start", "end"}},
    {"endswith", has_affix, SIDE_RIGHT, .required = 1, {"suffix", "start", "end"}},
    {"removeprefix", remove_affix, SIDE_LEFT, .required = 1, {"prefix"}},
    {"removesuffix", remove_affix, SIDE_RIGHT, .required = 1, {"suffix"}},
    {"split", split, SIDE_LEFT, .parameters = {"sep", "maxsplit"}},
    {"rsplit", split, SIDE_RIGHT, .parameters = {"sep", "maxsplit"}},
    {"partition", partition, SIDE_LEFT, .required = 1, {"sep"}},
    {"rpartition", partition, SIDE_RIGHT, .required = 1, {"sep"}},
    {"splitlines", split_lines, .parameters = {"keepends"}},
    {"find", find, SIDE_LEFT, .required = 1, {"sub", "start", "end"}},
    {"rfind", find, SIDE_RIGHT, .required = 1, {"sub", "start", "end"}},
    {"index", index_of, SIDE_LEFT, .required = 1, {"sub", "start", "end"}},
    {"rindex", index_of, SIDE_RIGHT, .required = 1, {"sub", "start", "end"}},
    {"count", count, .required = 1, {"sub", "start", "end"}},
    {"replace", replace, .required = 2, {"old", "new", "count"}},
    {"join", join, .required = 1, {"iterable"}},
    {"format", format, .variadic = true},
    {"lower", change_case, CASE_LOWER},
    {"upper", change_case, CASE_UPPER},
    {"capitalize", change_case, CASE_CAPITALIZED},
    {"title", change_case, CASE_PYTHON_TITLE},
    {"islower", has_case, CASE_LOWER},
    {"isupper", has_case, CASE_UPPER},
    {"isspace", is_space},
    {NULL},
};
