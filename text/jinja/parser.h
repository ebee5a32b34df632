// The steps of recursive descent, from tokens to the tree.
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    Pass *pass;
    const Token *token;
    bool in_loop;
} Parser;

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
