// The variables that a part of a template sees.
#pragma once

#include "text/jinja/syntax.h"

// Each turn of a loop, call of a macro and captured block has its own. An `if` has none.
typedef struct Scope {
    Dict variables;
    Value captured; // for EXPRESSION_CAPTURED
    struct Scope *outer;
} Scope;

Scope *scope_new(Pass *pass, Scope *outer);
Value scope_find(Pass *pass, const Scope *scope, Str name);
void scope_define(Pass *pass, Scope *scope, Str name, Value value);
// `target` is a variable, an attribute of a namespace, or a tuple of targets.
void scope_assign(Pass *pass, Scope *scope, const Expression *target, Value value);
