#include "text/jinja/parse_expression.h"

#include "base/memory.h"

// From the loosest to the tightest. All associate to the left, even the power.
typedef enum {
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_CONCATENATION,
    LEVEL_PRODUCT,
    LEVEL_POWER,
    LEVEL_UNARY
} Level;

static const struct {
    const char *symbol;
    Level level;
    Operator op;
} OPERATORS[] = {
    {"==", LEVEL_COMPARISON, OPERATOR_EQUAL},     {"!=", LEVEL_COMPARISON, OPERATOR_UNEQUAL},
    {"<", LEVEL_COMPARISON, OPERATOR_LESS},       {"<=", LEVEL_COMPARISON, OPERATOR_LESS_OR_EQUAL},
    {">", LEVEL_COMPARISON, OPERATOR_GREATER},    {">=", LEVEL_COMPARISON, OPERATOR_GREATER_OR_EQUAL},
    {"in", LEVEL_COMPARISON, OPERATOR_IN},        {"+", LEVEL_SUM, OPERATOR_ADD},
    {"-", LEVEL_SUM, OPERATOR_SUBTRACT},          {"~", LEVEL_CONCATENATION, OPERATOR_CONCATENATE},
    {"*", LEVEL_PRODUCT, OPERATOR_MULTIPLY},      {"/", LEVEL_PRODUCT, OPERATOR_DIVIDE},
    {"//", LEVEL_PRODUCT, OPERATOR_FLOOR_DIVIDE}, {"%", LEVEL_PRODUCT, OPERATOR_REMAINDER},
    {"**", LEVEL_POWER, OPERATOR_POWER},
};

static bool accept_operator(Parser *parser, Level level, Operator *op) {
    if (level == LEVEL_COMPARISON && parser_sees(parser->token->next, "in") && parser_accept(parser, "not")) {
        parser_advance(parser);
        *op = OPERATOR_NOT_IN;
        return true;
    }
    for (size_t i = 0; i < LENGTH(OPERATORS); i++) {
        if (OPERATORS[i].level == level && parser_accept(parser, OPERATORS[i].symbol)) {
            *op = OPERATORS[i].op;
            return true;
        }
    }
    return false;
}

static Expression *constant(Parser *parser, Value value) {
    Expression *node = parser_node(parser, EXPRESSION_CONSTANT, NULL);
    node->constant = value;
    return node;
}

// Returns the new end of the list.
static Expression **append(Expression **end, Expression *item) {
    *end = item;
    return &item->next;
}

// Strings that stand side by side are one.
static Expression *parse_literal(Parser *parser) {
    if (parser->token->literal.kind != VALUE_STRING)
        return constant(parser, parser_advance(parser)->literal);
    StrBuilder string = {.pass = parser->pass};
    while (parser->token->literal.kind == VALUE_STRING)
        str_add(&string, parser_advance(parser)->literal.string);
    return constant(parser, value_string(str_built(&string)));
}

static Expression *parse_name(Parser *parser) {
    Str name = parser_expect_name(parser);
    if (str_is(name, "true") || str_is(name, "True"))
        return constant(parser, value_bool(true));
    if (str_is(name, "false") || str_is(name, "False"))
        return constant(parser, value_bool(false));
    if (str_is(name, "none") || str_is(name, "None"))
        return constant(parser, value_none());
    Expression *node = parser_node(parser, EXPRESSION_VARIABLE, NULL);
    node->name = name;
    return node;
}

static Expression *parse_collection(Parser *parser, ExpressionKind kind, const char *closing) {
    Expression *node = parser_node(parser, kind, NULL);
    for (Expression **end = &node->items; parser_has_item(parser, !node->items, closing);) {
        end = append(end, parse_expression(parser));
        if (kind == EXPRESSION_DICT) {
            parser_expect(parser, ":");
            end = append(end, parse_expression(parser));
        }
    }
    return node;
}

static Expression *parse_primary(Parser *parser) {
    if (parser->token->kind == TOKEN_LITERAL)
        return parse_literal(parser);
    if (parser->token->kind == TOKEN_NAME)
        return parse_name(parser);
    if (parser_accept(parser, "["))
        return parse_collection(parser, EXPRESSION_LIST, "]");
    if (parser_accept(parser, "{"))
        return parse_collection(parser, EXPRESSION_DICT, "}");
    if (!parser_accept(parser, "("))
        parser_fail_expecting(parser, "an expression");
    Expression *node = parser_sees(parser->token, ")") ? parser_node(parser, EXPRESSION_TUPLE, NULL)
                                                       : parse_tuple(parser, parse_expression);
    parser_expect(parser, ")");
    return node;
}

// After the opening bracket.
static Expression *parse_arguments(Parser *parser, Expression *call) {
    bool by_name = false;
    int most_stars = 0;
    for (Expression **end = &call->items; parser_has_item(parser, !call->items, ")");) {
        if (most_stars == 2)
            parser_fail_expecting(parser, "')'");
        Str keyword = str_of("");
        int stars = parser_accept(parser, "**") ? 2 : !most_stars && parser_accept(parser, "*");
        if (stars) {
            most_stars = stars;
        } else if (parser_sees(parser->token->next, "=")) {
            keyword = parser_expect_name(parser);
            parser_advance(parser);
            by_name = true;
        } else if (by_name || most_stars) {
            parser_fail_expecting(parser, "an argument with a name");
        }
        Expression *argument = parse_expression(parser);
        argument->keyword = keyword;
        argument->stars = stars;
        end = append(end, argument);
    }
    return call;
}

static Expression *parse_slice_bound(Parser *parser) {
    bool omitted = parser_sees(parser->token, ":") || parser_sees(parser->token, "]");
    return omitted ? constant(parser, value_none()) : parse_expression(parser);
}

// After the opening bracket.
static Expression *parse_subscript(Parser *parser, Expression *subject) {
    Expression *node = parser_node(parser, EXPRESSION_ITEM, subject);
    Expression *first =
        parser_sees(parser->token, ":") ? parse_slice_bound(parser) : parse_expression(parser);
    if (parser_accept(parser, ":")) {
        node->kind = EXPRESSION_SLICE;
        Expression **end = append(append(&node->items, first), parse_slice_bound(parser));
        *end = parser_accept(parser, ":") ? parse_slice_bound(parser) : constant(parser, value_none());
    } else {
        node->right = first;
    }
    parser_expect(parser, "]");
    return node;
}

// After the dot.
static Expression *parse_attribute(Parser *parser, Expression *subject) {
    bool is_index = parser->token->literal.kind == VALUE_INT;
    Expression *node = parser_node(parser, is_index ? EXPRESSION_ITEM : EXPRESSION_ATTRIBUTE, subject);
    if (is_index)
        node->right = parse_literal(parser);
    else
        node->name = parser_expect_name(parser);
    return node;
}

static Expression *parse_postfixes(Parser *parser, Expression *node) {
    for (;;) {
        if (parser_accept(parser, "."))
            node = parse_attribute(parser, node);
        else if (parser_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_arguments(parser, parser_node(parser, EXPRESSION_CALL, node));
        else
            return node;
    }
}

Expression *parse_filter(Parser *parser, Expression *input) {
    Expression *node = parser_node(parser, EXPRESSION_FILTER, input);
    node->name = parser_expect_name(parser);
    return parser_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

// A test takes one argument without brackets: `is divisibleby 3`.
static bool begins_test_argument(const Token *token) {
    if (token->kind == TOKEN_NAME)
        return !parser_sees(token, "else") && !parser_sees(token, "or") && !parser_sees(token, "and");
    return token->kind == TOKEN_LITERAL || parser_sees(token, "[") || parser_sees(token, "{");
}

// After `is`.
static Expression *parse_test(Parser *parser, Expression *subject) {
    bool negated = parser_accept(parser, "not");
    Expression *node = parser_node(parser, EXPRESSION_TEST, subject);
    node->name = parser_expect_name(parser);
    if (parser_accept(parser, "("))
        parse_arguments(parser, node);
    else if (begins_test_argument(parser->token))
        node->items = parse_postfixes(parser, parse_primary(parser));
    return negated ? parser_node(parser, EXPRESSION_NOT, node) : node;
}

static Expression *parse_signed(Parser *parser) {
    Operator sign = OPERATOR_ADD;
    if (!accept_operator(parser, LEVEL_SUM, &sign))
        return parse_postfixes(parser, parse_primary(parser));
    pass_enter(parser->pass);
    Expression *node = parser_node(parser, EXPRESSION_SIGN, parse_signed(parser));
    node->op = sign;
    pass_leave(parser->pass);
    return node;
}

static Expression *parse_filtered(Parser *parser) {
    Expression *node = parse_signed(parser);
    for (;;) {
        if (parser_accept(parser, "|"))
            node = parse_filter(parser, node);
        else if (parser_accept(parser, "is"))
            node = parse_test(parser, node);
        else
            return node;
    }
}

static Expression *parse_level(Parser *parser, Level level);

static Expression *parse_right_operand(Parser *parser, Level level, Expression *left, Operator op) {
    Expression *node = parser_node(parser, EXPRESSION_BINARY, left);
    node->op = op;
    node->right = parse_level(parser, level + 1);
    return node;
}

static Expression *parse_level(Parser *parser, Level level) {
    if (level == LEVEL_UNARY)
        return parse_filtered(parser);
    Expression *node = parse_level(parser, level + 1);
    for (Operator op = OPERATOR_ADD; accept_operator(parser, level, &op);)
        node = parse_right_operand(parser, level, node, op);
    return node;
}

static Expression *parse_comparison(Parser *parser) {
    Expression *first = parse_level(parser, LEVEL_SUM);
    Expression *links = NULL;
    Expression **end = &links;
    for (Operator op = OPERATOR_EQUAL; accept_operator(parser, LEVEL_COMPARISON, &op);)
        end = append(end, parse_right_operand(parser, LEVEL_COMPARISON, NULL, op));
    if (!links)
        return first;
    Expression *node = parser_node(parser, EXPRESSION_COMPARISON, first);
    node->items = links;
    return node;
}

static Expression *parse_negation(Parser *parser) {
    pass_enter(parser->pass);
    Expression *node = parser_accept(parser, "not")
                           ? parser_node(parser, EXPRESSION_NOT, parse_negation(parser))
                           : parse_comparison(parser);
    pass_leave(parser->pass);
    return node;
}

static Expression *parse_conjunction(Parser *parser) {
    Expression *node = parse_negation(parser);
    while (parser_accept(parser, "and")) {
        node = parser_node(parser, EXPRESSION_AND, node);
        node->right = parse_negation(parser);
    }
    return node;
}

Expression *parse_disjunction(Parser *parser) {
    Expression *node = parse_conjunction(parser);
    while (parser_accept(parser, "or")) {
        node = parser_node(parser, EXPRESSION_OR, node);
        node->right = parse_conjunction(parser);
    }
    return node;
}

Expression *parse_expression(Parser *parser) {
    pass_enter(parser->pass);
    Expression *node = parse_disjunction(parser);
    while (parser_accept(parser, "if")) {
        node = parser_node(parser, EXPRESSION_CHOICE, node);
        node->items = parse_disjunction(parser);
        node->right = parser_accept(parser, "else") ? parse_expression(parser) : NULL;
    }
    pass_leave(parser->pass);
    return node;
}

Expression *parse_tuple(Parser *parser, Expression *(*item)(Parser *)) {
    Expression *first = item(parser);
    if (!parser_sees(parser->token, ","))
        return first;
    Expression *tuple = parser_node(parser, EXPRESSION_TUPLE, NULL);
    Expression **end = append(&tuple->items, first);
    while (parser_accept(parser, ",") && parser->token->kind != TOKEN_CLOSE &&
           !parser_sees(parser->token, ")"))
        end = append(end, item(parser));
    return tuple;
}
