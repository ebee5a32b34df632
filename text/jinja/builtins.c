// Finds builtins, and fits arguments to their parameters.
#include "text/jinja/builtins.h"

const Builtin *builtin_find(const Builtin *table, Str name) {
    for (; table->name; table++)
        if (str_is(name, table->name))
            return table;
    return NULL;
}

Value builtin_bind(Pass *pass, const Builtin *builtin, Value self) {
    Function *function = PASS_NEW(pass, Function);
    *function = (Function){builtin, self};
    return (Value){.kind = VALUE_FUNCTION, .function = function};
}

static void bind_positional(Call *call, const Builtin *builtin, size_t index, Value value) {
    if (index < MOST_PARAMETERS && builtin->parameters[index])
        call->given[index] = value;
    else if (builtin->variadic)
        value_push(call->pass, &call->rest.positional, value);
    else
        pass_fail(call->pass, "too many arguments for '%s'", builtin->name);
}

static void bind_named(Call *call, const Builtin *builtin, Value name, Value value) {
    for (int i = 0; i < MOST_PARAMETERS && builtin->parameters[i]; i++) {
        if (str_is(name.string, builtin->parameters[i]) && call->given[i].kind == VALUE_ABSENT) {
            call->given[i] = value;
            return;
        }
    }
    if (!builtin->variadic)
        pass_fail(call->pass, "unexpected argument '%.*s' for '%s'", STR_SHOWN(name.string), builtin->name);
    value_store(call->pass, &call->rest.named, name, value);
}

Value builtin_call(Pass *pass, const Builtin *builtin, Value self, const Arguments *arguments) {
    if (!builtin->run)
        pass_fail(pass, "'%s' is not supported", builtin->name);
    Call call = {.pass = pass, .self = self, .variant = builtin->variant};
    for (size_t i = 0; i < arguments->positional.count; i++)
        bind_positional(&call, builtin, i, arguments->positional.items[i]);
    for (size_t i = 0; i < arguments->named.keys.count; i++)
        bind_named(&call, builtin, arguments->named.keys.items[i], arguments->named.values.items[i]);
    for (int i = 0; i < builtin->required; i++)
        if (call.given[i].kind == VALUE_ABSENT)
            pass_fail(pass, "'%s' lacks the argument '%s'", builtin->name, builtin->parameters[i]);
    pass_enter(pass);
    Value result = builtin->run(&call);
    pass_leave(pass);
    return result;
}

Value builtin_filter(Pass *pass, Str name, Value input, const Arguments *arguments) {
    const Builtin *filter = builtin_find(JINJA_SCALAR_FILTERS, name);
    if (!filter)
        filter = builtin_find(JINJA_SEQUENCE_FILTERS, name);
    if (!filter)
        pass_fail(pass, "unknown filter '%.*s'", STR_SHOWN(name));
    return builtin_call(pass, filter, input, arguments);
}

bool builtin_test(Pass *pass, Str name, Value subject, const Arguments *arguments) {
    const Builtin *test = builtin_find(JINJA_TESTS, name);
    if (!test)
        pass_fail(pass, "unknown test '%.*s'", STR_SHOWN(name));
    return value_truth(builtin_call(pass, test, subject, arguments));
}

Value builtin_given_or(const Call *call, int index, Value fallback) {
    return call->given[index].kind == VALUE_ABSENT ? fallback : call->given[index];
}
