#include "text/jinja/scope.h"

#include "text/jinja/builtins.h"

Scope *scope_new(Pass *pass, Scope *outer) {
    Scope *scope = PASS_NEW(pass, Scope);
    scope->outer = outer;
    return scope;
}

Value scope_find(Pass *pass, const Scope *scope, Str name) {
    for (; scope; scope = scope->outer) {
        Value value = value_lookup(pass, &scope->variables, value_string(name));
        if (value.kind != VALUE_ABSENT)
            return value;
    }
    const Builtin *global = builtin_find(JINJA_GLOBALS, name);
    return global ? builtin_bind(pass, global, value_none()) : value_undefined(name);
}

void scope_define(Pass *pass, Scope *scope, Str name, Value value) {
    value_store(pass, &scope->variables, value_string(name), value);
}

static void unpack(Pass *pass, Scope *scope, const Expression *targets, List items) {
    size_t count = 0;
    for (const Expression *target = targets; target; target = target->next, count++)
        if (count < items.count)
            scope_assign(pass, scope, target, items.items[count]);
    if (count != items.count)
        pass_fail(pass, "cannot unpack %zu values into %zu names", items.count, count);
}

void scope_assign(Pass *pass, Scope *scope, const Expression *target, Value value) {
    if (target->kind == EXPRESSION_VARIABLE) {
        scope_define(pass, scope, target->name, value);
    } else if (target->kind == EXPRESSION_TUPLE) {
        unpack(pass, scope, target->items, value_iterate(pass, value));
    } else {
        Value owner = scope_find(pass, scope, target->left->name);
        if (owner.kind != VALUE_NAMESPACE)
            pass_fail(pass, "'%.*s' is not a namespace", STR_SHOWN(target->left->name));
        value_store(pass, owner.dict, value_string(target->name), value);
    }
}
