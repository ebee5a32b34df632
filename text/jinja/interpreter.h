// Walks the tree: expressions in evaluate.c, statements in execute.c, the `loop` variable in loop.c.
#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

// Each turn of a loop, call of a macro and captured block has its own. An `if` has none.
typedef struct Scope {
    Dict variables;
    Value captured; // for EXPRESSION_CAPTURED
    struct Scope *outer;
} Scope;

struct Macro {
    const Statement *definition;
    Scope *scope;
};

struct Loop {
    const Statement *statement;
    Scope *scope;
    List candidates;
    size_t examined; // of the candidates
    List items;      // the candidates that met the condition so far
    size_t index;
};

typedef enum { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE } Flow;

Scope *scope_new(Pass *pass, Scope *outer);
Value scope_find(Pass *pass, const Scope *scope, Str name);
void scope_define(Pass *pass, Scope *scope, Str name, Value value);
// `target` is a variable, an attribute of a namespace, or a tuple of targets.
void scope_assign(Pass *pass, Scope *scope, const Expression *target, Value value);

Value evaluate_expression(Pass *pass, Scope *scope, const Expression *expression);
Flow execute_block(Pass *pass, Scope *scope, const Statement *first, StrBuilder *out);
Value execute_macro(Pass *pass, const Macro *macro, const Arguments *arguments);

// Examines candidates only until the answer is known, since the body may change what the condition sees.
bool loop_has_item(Pass *pass, Loop *loop, size_t index);
// VALUE_ABSENT if there is none.
Value loop_attribute(Pass *pass, Value subject, Str name);
