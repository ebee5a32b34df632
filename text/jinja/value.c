#include "text/jinja/value.h"

#include "base/integers.h"

Value value_undefined(Str name) {
    return (Value){.kind = VALUE_UNDEFINED, .string = name};
}

Value value_none(void) {
    return (Value){.kind = VALUE_NONE};
}

Value value_bool(bool truth) {
    return (Value){.kind = VALUE_BOOL, .integer = truth};
}

Value value_int(int64_t integer) {
    return (Value){.kind = VALUE_INT, .integer = integer};
}

Value value_float(double real) {
    return (Value){.kind = VALUE_FLOAT, .real = real};
}

Value value_string(Str string) {
    return (Value){.kind = VALUE_STRING, .string = string};
}

Value value_string_like(Value origin, Str string) {
    return (Value){.kind = VALUE_STRING, .markup = origin.markup, .string = string};
}

Value value_sequence(Pass *pass, ValueKind kind) {
    return (Value){.kind = kind, .list = PASS_NEW(pass, List)};
}

Value value_sequence_of(Pass *pass, ValueKind kind, List items) {
    Value sequence = value_sequence(pass, kind);
    *sequence.list = items;
    return sequence;
}

Value value_dict(Pass *pass) {
    return (Value){.kind = VALUE_DICT, .dict = PASS_NEW(pass, Dict)};
}

static Value container_from_json(Pass *pass, const json_t *json) {
    if (json_is_array(json)) {
        Value list = value_sequence(pass, VALUE_LIST);
        for (size_t i = 0; i < json_array_size(json); i++)
            value_push(pass, list.list, value_from_json(pass, json_array_get(json, i)));
        return list;
    }
    Value dict = value_dict(pass);
    json_t *object = (json_t *)json; // iterating changes nothing, but Jansson does not say so
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        Str key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        value_push(pass, &dict.dict->keys, value_string(key));
        value_push(pass, &dict.dict->values, value_from_json(pass, json_object_iter_value(at)));
    }
    return dict;
}

Value value_from_json(Pass *pass, const json_t *json) {
    if (json_is_string(json))
        return value_string((Str){json_string_value(json), json_string_length(json)});
    if (json_is_integer(json))
        return value_int(json_integer_value(json));
    if (json_is_real(json))
        return value_float(json_real_value(json));
    if (json_is_boolean(json))
        return value_bool(json_is_true(json));
    if (json_is_null(json))
        return value_none();
    pass_enter(pass);
    Value container = container_from_json(pass, json);
    pass_leave(pass);
    return container;
}

void value_push(Pass *pass, List *list, Value item) {
    list->items = pass_grow(pass, list->items, &list->capacity, list->count + 1, sizeof(Value));
    list->items[list->count++] = item;
}

long double value_exact(Value number) {
    return number.kind == VALUE_FLOAT ? (long double)number.real : (long double)number.integer;
}

size_t value_common_prefix(Pass *pass, const List *a, const List *b) {
    size_t count = 0;
    while (count < a->count && count < b->count && value_equal(pass, a->items[count], b->items[count]))
        count++;
    return count;
}

static bool dicts_equal(Pass *pass, const Dict *a, const Dict *b) {
    if (a->keys.count != b->keys.count)
        return false;
    for (size_t i = 0; i < a->keys.count; i++)
        if (!value_equal(pass, a->values.items[i], value_lookup(pass, b, a->keys.items[i])))
            return false;
    return true;
}

static bool equal_of_one_kind(Pass *pass, Value a, Value b) {
    if (value_is_indexed(a))
        return a.list->count == b.list->count && value_common_prefix(pass, a.list, b.list) == a.list->count;
    switch (a.kind) {
    case VALUE_STRING:
        pass_spend(pass, SMALLER(a.string.size, b.string.size) / JINJA_BYTES_PER_STEP);
        return str_equal(a.string, b.string);
    case VALUE_DICT:
        return dicts_equal(pass, a.dict, b.dict);
    case VALUE_NAMESPACE:
        return a.dict == b.dict;
    case VALUE_NONE:
    case VALUE_UNDEFINED:
        return true;
    default:
        pass_fail(pass, "comparing one %s with another is not supported", value_type_name(a));
    }
}

bool value_equal(Pass *pass, Value a, Value b) {
    pass_enter(pass);
    bool equal = value_is_number(a) && value_is_number(b) ? value_exact(a) == value_exact(b)
                                                          : a.kind == b.kind && equal_of_one_kind(pass, a, b);
    pass_leave(pass);
    return equal;
}

static Value *find_slot(Pass *pass, const Dict *dict, Value key) {
    for (size_t i = 0; i < dict->keys.count; i++)
        if (value_equal(pass, dict->keys.items[i], key))
            return &dict->values.items[i];
    return NULL;
}

Value value_lookup(Pass *pass, const Dict *dict, Value key) {
    const Value *slot = find_slot(pass, dict, key);
    return slot ? *slot : (Value){0};
}

void value_store(Pass *pass, Dict *dict, Value key, Value item) {
    if (key.kind == VALUE_LIST || key.kind == VALUE_DICT)
        pass_fail(pass, "a %s cannot be a key", value_type_name(key));
    Value *slot = find_slot(pass, dict, key);
    if (slot) {
        *slot = item;
        return;
    }
    value_push(pass, &dict->keys, key);
    value_push(pass, &dict->values, item);
}

List value_pairs(Pass *pass, const Dict *dict) {
    List pairs = {0};
    for (size_t i = 0; i < dict->keys.count; i++) {
        Value pair = value_sequence(pass, VALUE_TUPLE);
        value_push(pass, pair.list, dict->keys.items[i]);
        value_push(pass, pair.list, dict->values.items[i]);
        value_push(pass, &pairs, pair);
    }
    return pairs;
}

const char *value_type_name(Value value) {
    static const char *const names[] = {
        [VALUE_ABSENT] = "nothing",    [VALUE_UNDEFINED] = "undefined",
        [VALUE_NONE] = "none",         [VALUE_BOOL] = "bool",
        [VALUE_INT] = "int",           [VALUE_FLOAT] = "float",
        [VALUE_STRING] = "str",        [VALUE_LIST] = "list",
        [VALUE_TUPLE] = "tuple",       [VALUE_RANGE] = "range",
        [VALUE_VIEW] = "dict view",    [VALUE_GENERATOR] = "generator",
        [VALUE_DICT] = "dict",         [VALUE_NAMESPACE] = "namespace",
        [VALUE_LOOP] = "loop",         [VALUE_MACRO] = "macro",
        [VALUE_FUNCTION] = "function",
    };
    return names[value.kind];
}

bool value_is_integer(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_BOOL;
}

bool value_is_number(Value value) {
    return value_is_integer(value) || value.kind == VALUE_FLOAT;
}

bool value_is_indexed(Value value) {
    return value.kind == VALUE_LIST || value.kind == VALUE_TUPLE || value.kind == VALUE_RANGE;
}

bool value_is_given(Value value) {
    return value.kind != VALUE_ABSENT && value.kind != VALUE_NONE;
}

bool value_truth(Value value) {
    if (value_is_integer(value))
        return value.integer != 0;
    if (value_is_indexed(value) || value.kind == VALUE_VIEW)
        return value.list->count != 0;
    switch (value.kind) {
    case VALUE_FLOAT:
        return value.real != 0;
    case VALUE_STRING:
        return value.string.size != 0;
    case VALUE_DICT:
        return value.dict->keys.count != 0;
    default:
        return value_is_given(value) && value.kind != VALUE_UNDEFINED;
    }
}

void value_need_defined(Pass *pass, Value value) {
    if (value.kind == VALUE_UNDEFINED)
        pass_fail(pass, "'%.*s' is undefined", STR_SHOWN(value.string));
}

__attribute__((noreturn)) static void fail_type(Pass *pass, Value value, const char *expected) {
    value_need_defined(pass, value);
    pass_fail(pass, "expected %s, not %s", expected, value_type_name(value));
}

int64_t value_need_int(Pass *pass, Value value) {
    if (!value_is_integer(value))
        fail_type(pass, value, "an integer");
    return value.integer;
}

double value_need_real(Pass *pass, Value value) {
    if (!value_is_number(value))
        fail_type(pass, value, "a number");
    return value.kind == VALUE_FLOAT ? value.real : (double)value.integer;
}

Str value_need_string(Pass *pass, Value value) {
    if (value.kind != VALUE_STRING)
        fail_type(pass, value, "a string");
    return value.string;
}

size_t value_length(Pass *pass, Value value) {
    if (value_is_indexed(value) || value.kind == VALUE_VIEW)
        return value.list->count;
    if (value.kind == VALUE_STRING)
        return str_length(value.string);
    if (value.kind == VALUE_DICT)
        return value.dict->keys.count;
    if (value.kind != VALUE_UNDEFINED)
        fail_type(pass, value, "something with a length");
    return 0;
}

static List characters_of(Pass *pass, Str string) {
    List characters = {0};
    for (size_t at = 0; at < string.size;) {
        size_t start = at;
        str_next(string, &at);
        value_push(pass, &characters, value_string(str_part(string, start, at)));
    }
    return characters;
}

List value_iterate(Pass *pass, Value value) {
    List items = {0};
    if (value_is_indexed(value) || value.kind == VALUE_VIEW) {
        items = *value.list;
    } else if (value.kind == VALUE_GENERATOR) {
        items = *value.list;
        *value.list = (List){0};
    } else if (value.kind == VALUE_STRING) {
        items = characters_of(pass, value.string);
    } else if (value.kind == VALUE_DICT) {
        items = value.dict->keys;
    } else if (value.kind != VALUE_UNDEFINED) {
        fail_type(pass, value, "something to iterate over");
    }
    pass_spend(pass, items.count);
    return items;
}
