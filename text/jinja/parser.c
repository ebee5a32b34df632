// The parser's view of the tokens.
#include "text/jinja/parser.h"

Expression *parser_node(Parser *parser, ExpressionKind kind, Expression *left) {
    Expression *node = PASS_NEW(parser->pass, Expression);
    *node = (Expression){.kind = kind, .line = parser->pass->line, .left = left};
    return node;
}

const Token *parser_advance(Parser *parser) {
    const Token *token = parser->token;
    parser->pass->line = token->line;
    parser->token = token->next;
    return token;
}

bool parser_sees(const Token *token, const char *text) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && str_is(token->text, text);
}

bool parser_accept(Parser *parser, const char *text) {
    bool seen = parser_sees(parser->token, text);
    if (seen)
        parser_advance(parser);
    return seen;
}

void parser_expect(Parser *parser, const char *text) {
    if (parser_accept(parser, text))
        return;
    const Token *token = parser_advance(parser);
    pass_fail(parser->pass, "expected '%s', not '%.*s'", text, STR_SHOWN(token->text));
}

Str parser_expect_name(Parser *parser) {
    if (parser->token->kind != TOKEN_NAME)
        parser_fail_expecting(parser, "a name");
    return parser_advance(parser)->text;
}

bool parser_has_item(Parser *parser, bool is_first, const char *closing) {
    if (is_first || parser_accept(parser, ","))
        return !parser_accept(parser, closing);
    parser_expect(parser, closing);
    return false;
}

void parser_fail_expecting(Parser *parser, const char *expected) {
    const Token *token = parser_advance(parser);
    pass_fail(parser->pass, "expected %s, not '%.*s'", expected, STR_SHOWN(token->text));
}
