// The filters that go through the items of their input.
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/letter_case.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

#include <stdlib.h>
#include <string.h>

// Follows a path such as "function.name" or "calls.0". With no path, the item itself.
static Value follow(Pass *pass, Value item, Value path) {
    if (path.kind != VALUE_STRING)
        return value_is_given(path) ? value_item(pass, item, path) : item;
    for (Str rest = path.string;;) {
        ptrdiff_t dot = str_find(rest, str_of("."));
        Str part = dot < 0 ? rest : str_part(rest, 0, (size_t)dot);
        const char *text = str_terminated(pass, part);
        bool is_index = part.size && strspn(text, "0123456789") == part.size;
        item = value_item(pass, item, is_index ? value_int(strtoll(text, NULL, 10)) : value_string(part));
        if (dot < 0)
            return item;
        rest = str_from(rest, (size_t)dot + 1);
    }
}

static List comparison_keys(Pass *pass, List items, Value case_sensitive, Value path) {
    if (path.kind == VALUE_STRING && str_find(path.string, str_of(",")) >= 0)
        pass_fail(pass, "comparing by several attributes is not supported");
    List keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        Value key = follow(pass, items.items[i], path);
        if (key.kind == VALUE_STRING && !value_truth(case_sensitive))
            key.string = str_change_case(pass, key.string, CASE_LOWER);
        value_push(pass, &keys, key);
    }
    return keys;
}

static List input_items(const Call *call) {
    return value_iterate(call->pass, call->self);
}

// `map` and `select` take any false input, such as none, for an empty one.
static List input_items_if_true(const Call *call) {
    return value_truth(call->self) ? input_items(call) : (List){0};
}

// The arguments for the filter or the test that the call's first extra argument names.
static Arguments passed_on(const Call *call, Str *name) {
    Arguments arguments = call->rest;
    if (!arguments.positional.count)
        pass_fail(call->pass, "the name of a filter or a test is missing");
    *name = value_need_string(call->pass, *arguments.positional.items++);
    arguments.positional.count--;
    return arguments;
}

static Value length(const Call *call) {
    return value_int((int64_t)value_length(call->pass, call->self));
}

static Value to_list(const Call *call) {
    return value_sequence_of(call->pass, VALUE_LIST, input_items(call));
}

static Value first(const Call *call) {
    List items = input_items(call);
    if (!items.count)
        return value_undefined(str_of("first"));
    if (call->self.kind == VALUE_GENERATOR)
        *call->self.list = (List){items.items + 1, items.count - 1, items.count - 1};
    return items.items[0];
}

static Value last(const Call *call) {
    return value_length(call->pass, call->self)
               ? input_items(call).items[value_length(call->pass, call->self) - 1]
               : value_undefined(str_of("last"));
}

static Value reverse(const Call *call) {
    bool is_string = call->self.kind == VALUE_STRING;
    Value reversed = value_slice(call->pass, is_string ? call->self : to_list(call), value_none(),
                                 value_none(), value_int(-1));
    if (!is_string && call->self.kind != VALUE_GENERATOR)
        reversed.kind = VALUE_GENERATOR;
    return reversed;
}

static Value join(const Call *call) {
    Pass *pass = call->pass;
    Str separator = value_text(pass, builtin_given_or(call, 0, value_string(str_of(""))));
    List items = input_items(call);
    StrBuilder out = {.pass = pass};
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            str_add(&out, separator);
        str_add(&out, value_text(pass, follow(pass, items.items[i], call->given[1])));
    }
    return value_string(str_built(&out));
}

static Value sum(const Call *call) {
    Value total = builtin_given_or(call, 1, value_int(0));
    List items = input_items(call);
    for (size_t i = 0; i < items.count; i++)
        total = value_operate(call->pass, OPERATOR_ADD, total,
                              follow(call->pass, items.items[i], call->given[0]));
    return total;
}

static List input_pairs(const Call *call) {
    if (call->self.kind != VALUE_DICT)
        pass_fail(call->pass, "expected a dict, not %s", value_type_name(call->self));
    return value_pairs(call->pass, call->self.dict);
}

static Value pairs(const Call *call) {
    List found = call->self.kind == VALUE_UNDEFINED ? (List){0} : input_pairs(call);
    return value_sequence_of(call->pass, VALUE_GENERATOR, found);
}

static Value sort_pairs(const Call *call) {
    Pass *pass = call->pass;
    Str by = value_need_string(pass, builtin_given_or(call, 1, value_string(str_of("key"))));
    if (!str_is(by, "key") && !str_is(by, "value"))
        pass_fail(pass, "'dictsort' sorts by 'key' or by 'value'");
    List items = input_pairs(call);
    List keys = comparison_keys(pass, items, call->given[0], value_int(str_is(by, "value")));
    return value_sequence_of(pass, VALUE_LIST, value_sort(pass, items, keys, value_truth(call->given[2])));
}

static Value sort(const Call *call) {
    Pass *pass = call->pass;
    List items = input_items(call);
    List keys = comparison_keys(pass, items, call->given[1], call->given[2]);
    return value_sequence_of(pass, VALUE_LIST, value_sort(pass, items, keys, value_truth(call->given[0])));
}

// The variant is true for the largest.
static Value extreme(const Call *call) {
    List items = input_items(call);
    List keys = comparison_keys(call->pass, items, call->given[0], call->given[1]);
    List sorted = value_sort(call->pass, items, keys, call->variant);
    return sorted.count ? sorted.items[0] : value_undefined(str_of(call->variant ? "max" : "min"));
}

static Value unique(const Call *call) {
    Pass *pass = call->pass;
    List items = input_items(call);
    List keys = comparison_keys(pass, items, call->given[0], call->given[1]);
    Dict seen = {0};
    for (size_t i = 0; i < keys.count; i++)
        if (value_lookup(pass, &seen, keys.items[i]).kind == VALUE_ABSENT)
            value_store(pass, &seen, keys.items[i], items.items[i]);
    return value_sequence_of(pass, VALUE_GENERATOR, seen.values);
}

static Value mapped(const Call *call, Value item) {
    Pass *pass = call->pass;
    Value path = value_lookup(pass, &call->rest.named, value_string(str_of("attribute")));
    if (call->rest.positional.count || path.kind == VALUE_ABSENT) {
        Str name;
        Arguments arguments = passed_on(call, &name);
        return builtin_filter(pass, name, item, &arguments);
    }
    Value fallback = value_lookup(pass, &call->rest.named, value_string(str_of("default")));
    item = follow(pass, item, path);
    return item.kind == VALUE_UNDEFINED && value_is_given(fallback) ? fallback : item;
}

static Value map(const Call *call) {
    List items = input_items_if_true(call);
    Value result = value_sequence(call->pass, VALUE_GENERATOR);
    for (size_t i = 0; i < items.count; i++)
        value_push(call->pass, result.list, mapped(call, items.items[i]));
    return result;
}

static bool passes(const Call *call, Value subject) {
    if (!call->rest.positional.count)
        return value_truth(subject);
    Str name;
    Arguments arguments = passed_on(call, &name);
    return builtin_test(call->pass, name, subject, &arguments);
}

// The variant is the answer that keeps an item.
static Value choose(const Call *call) {
    List items = input_items_if_true(call);
    Value result = value_sequence(call->pass, VALUE_GENERATOR);
    for (size_t i = 0; i < items.count; i++)
        if (passes(call, follow(call->pass, items.items[i], call->given[0])) == call->variant)
            value_push(call->pass, result.list, items.items[i]);
    return result;
}

const Builtin JINJA_SEQUENCE_FILTERS[] = {
    {"length", length},
    {"count", length},
    {"list", to_list},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"join", join, .parameters = {"d", "attribute"}},
    {"sum", sum, .parameters = {"attribute", "start"}},
    {"items", pairs},
    {"dictsort", sort_pairs, .parameters = {"case_sensitive", "by", "reverse"}},
    {"sort", sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"min", extreme, false, .parameters = {"case_sensitive", "attribute"}},
    {"max", extreme, true, .parameters = {"case_sensitive", "attribute"}},
    {"unique", unique, .parameters = {"case_sensitive", "attribute"}},
    {"map", map, .variadic = true},
    {"select", choose, true, .variadic = true},
    {"reject", choose, false, .variadic = true},
    {"selectattr", choose, true, .required = 1, {"attribute"}, .variadic = true},
    {"rejectattr", choose, false, .required = 1, {"attribute"}, .variadic = true},
    {NULL},
};
