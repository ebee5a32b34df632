// Recursive descent from tokens to the tree, with Jinja's grammar and precedence.
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    Pass *pass;
    const Token *token;
    bool in_loop;
} Parser;

Statement *parse_template(Parser *parser);

Expression *parse_expression(Parser *parser);
// An expression that leaves a following `if` alone.
Expression *parse_disjunction(Parser *parser);
// One `item`, or a tuple of them if there is a comma.
Expression *parse_tuple(Parser *parser, Expression *(*item)(Parser *));
// `name` or `name(arguments)`, after the bar.
Expression *parse_filter(Parser *parser, Expression *input);

Expression *parser_node(Parser *parser, ExpressionKind kind, Expression *left);
const Token *parser_advance(Parser *parser);
// `text` is a name or a symbol.
bool parser_sees(const Token *token, const char *text);
bool parser_accept(Parser *parser, const char *text);
void parser_expect(Parser *parser, const char *text);
Str parser_expect_name(Parser *parser);
// Before each item of a list in brackets: passes the comma, or the `closing` and returns false.
bool parser_has_item(Parser *parser, bool is_first, const char *closing);
__attribute__((noreturn)) void parser_fail_expecting(Parser *parser, const char *expected);
