#include "text/jinja/methods.h"

#include "base/memory.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"

static Value copy(const Call *call) {
    return call->self; // nothing can change either of them
}

static Value count(const Call *call) {
    List items = value_iterate(call->pass, call->self);
    int64_t found = 0;
    for (size_t i = 0; i < items.count; i++)
        found += value_equal(call->pass, items.items[i], call->given[0]);
    return value_int(found);
}

static Value index_of(const Call *call) {
    List items = value_iterate(call->pass, call->self);
    for (size_t i = 0; i < items.count; i++)
        if (value_equal(call->pass, items.items[i], call->given[0]))
            return value_int((int64_t)i);
    pass_fail(call->pass, "'index' did not find the value");
}

static Value get(const Call *call) {
    Value found = value_lookup(call->pass, call->self.dict, call->given[0]);
    return found.kind == VALUE_ABSENT ? builtin_given_or(call, 1, value_none()) : found;
}

static Value keys(const Call *call) {
    return value_sequence_of(call->pass, VALUE_VIEW, call->self.dict->keys);
}

static Value values(const Call *call) {
    return value_sequence_of(call->pass, VALUE_VIEW, call->self.dict->values);
}

static Value pairs(const Call *call) {
    return value_sequence_of(call->pass, VALUE_VIEW, value_pairs(call->pass, call->self.dict));
}

static Value cycle(const Call *call) {
    const List *choices = &call->rest.positional;
    if (!choices->count)
        pass_fail(call->pass, "'cycle' needs something to cycle through");
    return choices->items[call->self.loop->index % choices->count];
}

static const Builtin LIST_METHODS[] = {
    {"copy", copy},
    {"count", count, .required = 1, {"value"}},
    {"index", index_of, .required = 1, {"value"}},
    {NULL},
};

static const Builtin DICT_METHODS[] = {
    {"copy", copy},   {"get", get, .required = 1, {"key", "default"}},
    {"keys", keys},   {"values", values},
    {"items", pairs}, {"fromkeys"},
    {NULL},
};

static const Builtin LOOP_METHODS[] = {{"cycle", cycle, .variadic = true}, {"changed"}, {NULL}};

// The sandbox makes these undefined, even where a dict has a key of the same name.
static bool changes_dict(Str name) {
    static const char *const names[] = {"clear", "pop", "popitem", "setdefault", "update"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (str_is(name, names[i]))
            return true;
    return false;
}

static const Builtin *find_method(Value self, Str name) {
    if (value_is_indexed(self))
        return builtin_find(LIST_METHODS, name);
    switch (self.kind) {
    case VALUE_STRING:
        return builtin_find(JINJA_STRING_METHODS, name);
    case VALUE_DICT:
        return builtin_find(DICT_METHODS, name);
    case VALUE_LOOP:
        return builtin_find(LOOP_METHODS, name);
    default:
        return NULL;
    }
}

Value builtin_method(Pass *pass, Value self, Str name) {
    if (self.kind == VALUE_DICT && changes_dict(name))
        return value_undefined(name);
    const Builtin *method = find_method(self, name);
    if (method && self.markup)
        pass_fail(pass, "'%s' is not supported on a string from 'safe' or 'escape'", method->name);
    return method ? builtin_bind(pass, method, self) : (Value){0};
}
