#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"

static Flow execute_for(Pass *pass, Scope *scope, const Statement *statement, StrBuilder *out) {
    Loop *loop = PASS_NEW(pass, Loop);
    loop->statement = statement;
    loop->scope = scope;
    loop->candidates = value_iterate(pass, evaluate_expression(pass, scope, statement->value));
    // Jinja runs the `else` unless some turn reached the end of the body.
    bool finished_a_turn = false;
    Flow flow = FLOW_ONWARD;
    for (size_t index = 0; flow != FLOW_BREAK && loop_has_item(pass, loop, index); index++) {
        loop->index = index;
        Scope *turn = scope_new(pass, scope);
        scope_define(pass, turn, str_of("loop"), (Value){.kind = VALUE_LOOP, .loop = loop});
        scope_assign(pass, turn, statement->target, loop->items.items[index]);
        flow = execute_block(pass, turn, statement->body, out);
        finished_a_turn |= flow == FLOW_ONWARD;
    }
    return finished_a_turn ? FLOW_ONWARD
                           : execute_block(pass, scope_new(pass, scope), statement->otherwise, out);
}

static Flow execute_capture(Pass *pass, Scope *scope, const Statement *statement, StrBuilder *out) {
    Scope *inner = scope_new(pass, scope);
    StrBuilder text = {.pass = pass};
    Flow flow = execute_block(pass, inner, statement->body, &text);
    if (flow != FLOW_ONWARD)
        return flow;
    inner->captured = value_string(str_built(&text));
    Value value = evaluate_expression(pass, inner, statement->value);
    if (statement->target)
        scope_assign(pass, scope, statement->target, value);
    else
        str_add(out, value_need_string(pass, value));
    return FLOW_ONWARD;
}

static void define_macro(Pass *pass, Scope *scope, const Statement *definition) {
    Macro *macro = PASS_NEW(pass, Macro);
    *macro = (Macro){definition, scope};
    scope_define(pass, scope, definition->name, (Value){.kind = VALUE_MACRO, .macro = macro});
}

static Flow execute_statement(Pass *pass, Scope *scope, const Statement *statement, StrBuilder *out) {
    switch (statement->kind) {
    case STATEMENT_OUTPUT:
        str_add(out, value_text(pass, evaluate_expression(pass, scope, statement->value)));
        break;
    case STATEMENT_SET:
        scope_assign(pass, scope, statement->target, evaluate_expression(pass, scope, statement->value));
        break;
    case STATEMENT_MACRO:
        define_macro(pass, scope, statement);
        break;
    case STATEMENT_IF: {
        bool holds = value_truth(evaluate_expression(pass, scope, statement->value));
        return execute_block(pass, scope, holds ? statement->body : statement->otherwise, out);
    }
    case STATEMENT_FOR:
        return execute_for(pass, scope, statement, out);
    case STATEMENT_CAPTURE:
        return execute_capture(pass, scope, statement, out);
    case STATEMENT_BREAK:
        return FLOW_BREAK;
    case STATEMENT_CONTINUE:
        return FLOW_CONTINUE;
    }
    return FLOW_ONWARD;
}

Flow execute_block(Pass *pass, Scope *scope, const Statement *first, StrBuilder *out) {
    int outer_line = pass->line;
    pass_enter(pass);
    Flow flow = FLOW_ONWARD;
    for (const Statement *statement = first; statement && flow == FLOW_ONWARD; statement = statement->next) {
        pass->line = statement->line;
        flow = execute_statement(pass, scope, statement, out);
    }
    pass_leave(pass);
    pass->line = outer_line;
    return flow;
}

static void bind_parameters(Pass *pass, Scope *scope, const Statement *definition,
                            const Arguments *arguments) {
    size_t by_position = 0;
    size_t by_name = 0;
    for (const Expression *parameter = definition->target; parameter; parameter = parameter->next) {
        Value value = value_lookup(pass, &arguments->named, value_string(parameter->name));
        if (by_position < arguments->positional.count)
            value = arguments->positional.items[by_position++];
        else if (value.kind != VALUE_ABSENT)
            by_name++;
        else if (parameter->right)
            value = evaluate_expression(pass, scope, parameter->right);
        else
            value = value_undefined(parameter->name);
        scope_define(pass, scope, parameter->name, value);
    }
    if (by_position < arguments->positional.count || by_name < arguments->named.keys.count)
        pass_fail(pass, "the macro '%.*s' got an argument that it does not take",
                  STR_SHOWN(definition->name));
}

Value execute_macro(Pass *pass, const Macro *macro, const Arguments *arguments) {
    Scope *scope = scope_new(pass, macro->scope);
    bind_parameters(pass, scope, macro->definition, arguments);
    StrBuilder text = {.pass = pass};
    execute_block(pass, scope, macro->definition->body, &text);
    return value_string(str_built(&text));
}
