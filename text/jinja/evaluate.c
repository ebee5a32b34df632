#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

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

Value evaluate_expression(Pass *pass, Scope *scope, const Expression *expression) {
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
