#include "text/jinja/access.h"

#include "base/integers.h"
#include "text/jinja/loop.h"
#include "text/jinja/methods.h"
#include "text/jinja/print.h"

// VALUE_ABSENT if there is none.
static Value find_attribute(Pass *pass, Value subject, Str name) {
    Value of_loop = subject.kind == VALUE_LOOP ? loop_attribute(pass, subject.loop, name) : (Value){0};
    if (subject.kind != VALUE_NAMESPACE)
        return of_loop.kind != VALUE_ABSENT ? of_loop : builtin_method(pass, subject, name);
    // The sandbox hides private attributes.
    return str_starts(name, str_of("_")) ? (Value){0} : value_lookup(pass, subject.dict, value_string(name));
}

// VALUE_ABSENT if there is none.
static Value find_item(Pass *pass, Value subject, Value key) {
    if (subject.kind == VALUE_DICT)
        return value_lookup(pass, subject.dict, key);
    if (!value_is_integer(key) || !(value_is_indexed(subject) || subject.kind == VALUE_STRING))
        return (Value){0};
    int64_t length = (int64_t)value_length(pass, subject);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length)
        return (Value){0};
    if (subject.kind == VALUE_STRING)
        return value_slice(pass, subject, value_int(index), value_int(index + 1), value_none());
    return subject.list->items[index];
}

Value value_attribute(Pass *pass, Value subject, Str name) {
    value_need_defined(pass, subject);
    Value found = find_attribute(pass, subject, name);
    if (found.kind == VALUE_ABSENT)
        found = find_item(pass, subject, value_string(name));
    return found.kind == VALUE_ABSENT ? value_undefined(name) : found;
}

Value value_item(Pass *pass, Value subject, Value key) {
    value_need_defined(pass, subject);
    Value found = find_item(pass, subject, key);
    if (found.kind == VALUE_ABSENT && key.kind == VALUE_STRING)
        found = find_attribute(pass, subject, key.string);
    if (found.kind != VALUE_ABSENT)
        return found;
    StrBuilder name = {.pass = pass};
    str_add_text(&name, key.kind == VALUE_STRING ? "" : "item ");
    str_add(&name, value_text(pass, key));
    return value_undefined(str_built(&name));
}

// Clamps a bound to the items. Going backwards, -1 stands before the first.
static int64_t slice_bound(Pass *pass, Value bound, int64_t length, bool backwards, bool is_start) {
    int64_t lowest = backwards ? -1 : 0;
    int64_t highest = lowest + length;
    if (!value_is_given(bound))
        return is_start == backwards ? highest : lowest;
    int64_t index = value_need_int(pass, bound);
    return index < 0 ? LARGER(index + length, lowest) : SMALLER(index, highest);
}

static Value string_of_characters(Pass *pass, Value origin, List characters) {
    StrBuilder out = {.pass = pass};
    for (size_t i = 0; i < characters.count; i++)
        str_add(&out, characters.items[i].string);
    return value_string_like(origin, str_built(&out));
}

Value value_slice(Pass *pass, Value subject, Value start, Value stop, Value step) {
    value_need_defined(pass, subject);
    bool is_string = subject.kind == VALUE_STRING;
    if (!is_string && !value_is_indexed(subject))
        pass_fail(pass, "cannot slice %s", value_type_name(subject));
    int64_t length = (int64_t)value_length(pass, subject);
    int64_t stride = value_is_given(step) ? value_need_int(pass, step) : 1;
    if (!stride)
        pass_fail(pass, "the step of a slice cannot be zero");
    stride = SMALLER(stride, length + 1); // so that adding it cannot overflow
    int64_t from = slice_bound(pass, start, length, stride < 0, true);
    int64_t to = slice_bound(pass, stop, length, stride < 0, false);
    if (is_string && stride == 1) {
        Str rest = str_from(subject.string, str_offset(subject.string, (size_t)from));
        return value_string_like(subject, str_part(rest, 0, str_offset(rest, (size_t)LARGER(to - from, 0))));
    }
    List items = value_iterate(pass, subject);
    List taken = {0};
    for (int64_t at = from; stride < 0 ? at > to : at < to; at += stride)
        value_push(pass, &taken, items.items[at]);
    return is_string ? string_of_characters(pass, subject, taken)
                     : value_sequence_of(pass, subject.kind, taken);
}
