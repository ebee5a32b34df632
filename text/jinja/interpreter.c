#include "text/jinja/interpreter.h"

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

struct Macro {
    const Statement *definition;
    Scope *scope;
};

typedef enum { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE } Flow;

static Value evaluate_expression(Pass *pass, Scope *scope, const Expression *expression);
static Flow execute_block(Pass *pass, Scope *scope, const Statement *first, StrBuilder *out);
static Value execute_macro(Pass *pass, const Macro *macro, const Arguments *arguments);

static List evaluate_items(Pass *pass, Scope *scope, const Expression *first) {
    List items = {0};
    for (const Expression *item = first; item; item = item->next)
        value_push(pass, &items, evaluate_expression(pass, scope, item));
    return items;
}

static Value evaluate_dict(Pass *pass, Scope *scope, const Expression *node) {
    Value dict = value_dict(pass);
    List items = evaluate_items(pass, scope, node->items);
    for (size_t i = 0; i < items.count; i += 2)
        value_store(pass, dict.dict, items.items[i], items.items[i + 1]);
    return dict;
}

static void add_unpacked_sequence(Pass *pass, Arguments *arguments, Value sequence) {
    List items = value_iterate(pass, sequence);
    for (size_t i = 0; i < items.count; i++)
        value_push(pass, &arguments->positional, items.items[i]);
}

static void add_unpacked_mapping(Pass *pass, Arguments *arguments, Value mapping) {
    if (mapping.kind != VALUE_DICT)
        pass_fail(pass, "expected a mapping after '**', not %s", value_type_name(mapping));
    for (size_t i = 0; i < mapping.dict->keys.count; i++) {
        Value key = mapping.dict->keys.items[i];
        Str name = value_need_string(pass, key);
        if (value_lookup(pass, &arguments->named, key).kind != VALUE_ABSENT)
            pass_fail(pass, "the argument '%.*s' is given twice", STR_SHOWN(name));
        value_store(pass, &arguments->named, key, mapping.dict->values.items[i]);
    }
}

static Arguments evaluate_arguments(Pass *pass, Scope *scope, const Expression *first) {
    Arguments arguments = {0};
    for (const Expression *item = first; item; item = item->next) {
        Value value = evaluate_expression(pass, scope, item);
        if (item->stars)
            (item->stars == 1 ? add_unpacked_sequence : add_unpacked_mapping)(pass, &arguments, value);
        else if (item->keyword.size)
            value_store(pass, &arguments.named, value_string(item->keyword), value);
        else
            value_push(pass, &arguments.positional, value);
    }
    return arguments;
}

static Value evaluate_call(Pass *pass, Scope *scope, const Expression *node, Value left) {
    Arguments arguments = evaluate_arguments(pass, scope, node->items);
    if (node->kind == EXPRESSION_FILTER)
        return builtin_filter(pass, node->name, left, &arguments);
    if (node->kind == EXPRESSION_TEST)
        return value_bool(builtin_test(pass, node->name, left, &arguments));
    if (left.kind == VALUE_MACRO)
        return execute_macro(pass, left.macro, &arguments);
    if (left.kind == VALUE_FUNCTION)
        return builtin_call(pass, left.function->builtin, left.function->self, &arguments);
    if (left.kind == VALUE_UNDEFINED)
        pass_fail(pass, "unknown %s '%.*s'", node->left->kind == EXPRESSION_VARIABLE ? "function" : "method",
                  STR_SHOWN(left.string));
    pass_fail(pass, "cannot call %s", value_type_name(left));
}

static Value evaluate_slice(Pass *pass, Scope *scope, const Expression *node, Value subject) {
    List bounds = evaluate_items(pass, scope, node->items);
    REQUIRE(bounds.count == 3);
    return value_slice(pass, subject, bounds.items[0], bounds.items[1], bounds.items[2]);
}

static Value evaluate_comparison(Pass *pass, Scope *scope, const Expression *node, Value left) {
    for (const Expression *link = node->items; link; link = link->next) {
        Value right = evaluate_expression(pass, scope, link->right);
        if (!value_truth(value_operate(pass, link->op, left, right)))
            return value_bool(false);
        left = right;
    }
    return value_bool(true);
}

static Value evaluate_choice(Pass *pass, Scope *scope, const Expression *node) {
    const Expression *chosen =
        value_truth(evaluate_expression(pass, scope, node->items)) ? node->left : node->right;
    return chosen ? evaluate_expression(pass, scope, chosen) : value_undefined(str_of("else"));
}

// The kinds that begin by evaluating their left side.
static Value evaluate_operation(Pass *pass, Scope *scope, const Expression *node) {
    Value left = evaluate_expression(pass, scope, node->left);
    switch (node->kind) {
    case EXPRESSION_ATTRIBUTE:
        return value_attribute(pass, left, node->name);
    case EXPRESSION_ITEM:
        return value_item(pass, left, evaluate_expression(pass, scope, node->right));
    case EXPRESSION_SLICE:
        return evaluate_slice(pass, scope, node, left);
    case EXPRESSION_SIGN:
        return value_signed(pass, node->op, left);
    case EXPRESSION_NOT:
        return value_bool(!value_truth(left));
    case EXPRESSION_AND:
        return value_truth(left) ? evaluate_expression(pass, scope, node->right) : left;
    case EXPRESSION_OR:
        return value_truth(left) ? left : evaluate_expression(pass, scope, node->right);
    case EXPRESSION_BINARY:
        return value_operate(pass, node->op, left, evaluate_expression(pass, scope, node->right));
    case EXPRESSION_COMPARISON:
        return evaluate_comparison(pass, scope, node, left);
    default:
        return evaluate_call(pass, scope, node, left);
    }
}

static Value evaluate_node(Pass *pass, Scope *scope, const Expression *node) {
    switch (node->kind) {
    case EXPRESSION_CONSTANT:
        return node->constant;
    case EXPRESSION_VARIABLE:
        return scope_find(pass, scope, node->name);
    case EXPRESSION_CAPTURED:
        return scope->captured;
    case EXPRESSION_LIST:
        return value_sequence_of(pass, VALUE_LIST, evaluate_items(pass, scope, node->items));
    case EXPRESSION_TUPLE:
        return value_sequence_of(pass, VALUE_TUPLE, evaluate_items(pass, scope, node->items));
    case EXPRESSION_DICT:
        return evaluate_dict(pass, scope, node);
    case EXPRESSION_CHOICE:
        return evaluate_choice(pass, scope, node);
    default:
        return evaluate_operation(pass, scope, node);
    }
}

static Value evaluate_expression(Pass *pass, Scope *scope, const Expression *expression) {
    int outer_line = pass->line;
    pass->line = expression->line;
    pass_enter(pass);
    Value value = evaluate_node(pass, scope, expression);
    // Whatever takes a string may read all of it, so it is paid for here.
    if (value.kind == VALUE_STRING)
        pass_spend(pass, value.string.size / JINJA_BYTES_PER_STEP);
    pass_leave(pass);
    pass->line = outer_line;
    return value;
}

static bool meets_condition(Pass *pass, const Loop *loop, Value candidate) {
    if (!loop->statement->condition)
        return true;
    Scope *scope = scope_new(pass, loop->scope);
    scope_assign(pass, scope, loop->statement->target, candidate);
    return value_truth(evaluate_expression(pass, scope, loop->statement->condition));
}

static Flow execute_for(Pass *pass, Scope *scope, const Statement *statement, StrBuilder *out) {
    Loop *loop = PASS_NEW(pass, Loop);
    *loop = (Loop){statement, scope, meets_condition};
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

static Flow execute_block(Pass *pass, Scope *scope, const Statement *first, StrBuilder *out) {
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

static Value execute_macro(Pass *pass, const Macro *macro, const Arguments *arguments) {
    Scope *scope = scope_new(pass, macro->scope);
    bind_parameters(pass, scope, macro->definition, arguments);
    StrBuilder text = {.pass = pass};
    execute_block(pass, scope, macro->definition->body, &text);
    return value_string(str_built(&text));
}

Str interpret_template(Pass *pass, const Statement *body, Dict variables) {
    Scope *scope = scope_new(pass, NULL);
    scope->variables = variables;
    StrBuilder text = {.pass = pass};
    execute_block(pass, scope, body, &text);
    return str_built(&text);
}
