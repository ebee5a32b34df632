#include "text/jinja/parse_statement.h"

#include "base/memory.h"
#include "text/jinja/parse_expression.h"

static Statement *parse_statement(Parser *parser);

static Statement *statement_new(Parser *parser) {
    Statement *statement = PASS_NEW(parser->pass, Statement);
    statement->line = parser->token->line;
    return statement;
}

static void expect_close(Parser *parser) {
    if (parser->token->kind != TOKEN_CLOSE)
        parser_fail_expecting(parser, "the end of the tag");
    parser_advance(parser);
}

static bool ends_body(const Token *token) {
    if (token->kind != TOKEN_OPEN_TAG)
        return token->kind == TOKEN_END;
    const Token *name = token->next;
    return str_starts(name->text, str_of("end")) || parser_sees(name, "else") || parser_sees(name, "elif");
}

static Statement *parse_statements(Parser *parser) {
    Statement *first = NULL;
    for (Statement **end = &first; !ends_body(parser->token); end = &(*end)->next)
        *end = parse_statement(parser);
    return first;
}

// Reads from the close of one tag to the name of the tag that ends its body.
static Statement *parse_body(Parser *parser, const char *end_tag) {
    int line = parser->token->line;
    expect_close(parser);
    Statement *body = parse_statements(parser);
    if (parser_advance(parser)->kind == TOKEN_END) {
        parser->pass->line = line;
        pass_fail(parser->pass, "this block has no '%s'", end_tag);
    }
    return body;
}

static Statement *parse_last_body(Parser *parser, const char *end_tag) {
    Statement *body = parse_body(parser, end_tag);
    parser_expect(parser, end_tag);
    return body;
}

// The body of a function, which no `break` can leave.
static Statement *parse_function_body(Parser *parser, const char *end_tag) {
    bool in_loop = parser->in_loop;
    parser->in_loop = false;
    Statement *body = parse_last_body(parser, end_tag);
    parser->in_loop = in_loop;
    return body;
}

static Statement *parse_else(Parser *parser, const char *end_tag) {
    if (parser_accept(parser, "else"))
        return parse_last_body(parser, end_tag);
    parser_expect(parser, end_tag);
    return NULL;
}

static Expression *parse_variable(Parser *parser) {
    Expression *variable = parser_node(parser, EXPRESSION_VARIABLE, NULL);
    variable->name = parser_expect_name(parser);
    return variable;
}

static Expression *parse_target(Parser *parser) {
    if (parser_accept(parser, "(")) {
        pass_enter(parser->pass);
        Expression *targets = parse_tuple(parser, parse_target);
        pass_leave(parser->pass);
        parser_expect(parser, ")");
        return targets;
    }
    Expression *target = parse_variable(parser);
    if (parser_accept(parser, ".")) {
        target = parser_node(parser, EXPRESSION_ATTRIBUTE, target);
        target->name = parser_expect_name(parser);
    }
    return target;
}

static void parse_if(Parser *parser, Statement *statement) {
    for (;; statement = statement->otherwise) {
        statement->kind = STATEMENT_IF;
        statement->value = parse_tuple(parser, parse_disjunction);
        statement->body = parse_body(parser, "endif");
        if (!parser_accept(parser, "elif"))
            break;
        statement->otherwise = statement_new(parser);
    }
    statement->otherwise = parse_else(parser, "endif");
}

static void parse_for(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_FOR;
    statement->target = parse_tuple(parser, parse_target);
    parser_expect(parser, "in");
    statement->value = parse_tuple(parser, parse_disjunction);
    if (parser_accept(parser, "if"))
        statement->condition = parse_expression(parser);
    if (parser_accept(parser, "recursive"))
        pass_fail(parser->pass, "'recursive' loops are not supported");
    bool in_loop = parser->in_loop;
    parser->in_loop = true;
    statement->body = parse_body(parser, "endfor");
    parser->in_loop = in_loop;
    statement->otherwise = parse_else(parser, "endfor");
}

static void parse_capture(Parser *parser, Statement *statement, bool begins_with_filter) {
    statement->kind = STATEMENT_CAPTURE;
    statement->value = parser_node(parser, EXPRESSION_CAPTURED, NULL);
    if (begins_with_filter)
        statement->value = parse_filter(parser, statement->value);
    while (parser_accept(parser, "|"))
        statement->value = parse_filter(parser, statement->value);
}

static void parse_set(Parser *parser, Statement *statement) {
    statement->target = parse_tuple(parser, parse_target);
    if (parser_accept(parser, "=")) {
        statement->kind = STATEMENT_SET;
        statement->value = parse_tuple(parser, parse_expression);
        return;
    }
    parse_capture(parser, statement, false);
    statement->body = parse_last_body(parser, "endset");
}

static void parse_filter_block(Parser *parser, Statement *statement) {
    parse_capture(parser, statement, true);
    statement->body = parse_last_body(parser, "endfilter");
}

// transformers notes where this block lies. To the text it is only a scope.
static void parse_generation(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_CAPTURE;
    statement->value = parser_node(parser, EXPRESSION_CAPTURED, NULL);
    statement->body = parse_function_body(parser, "endgeneration");
}

static void parse_macro(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_MACRO;
    statement->name = parser_expect_name(parser);
    parser_expect(parser, "(");
    for (Expression **end = &statement->target; parser_has_item(parser, !statement->target, ")");
         end = &(*end)->next) {
        *end = parse_variable(parser);
        if (parser_accept(parser, "="))
            (*end)->right = parse_expression(parser);
    }
    statement->body = parse_function_body(parser, "endmacro");
}

static void parse_break(Parser *parser, Statement *statement) {
    if (!parser->in_loop)
        pass_fail(parser->pass, "'break' and 'continue' need a loop");
    statement->kind = STATEMENT_BREAK;
}

static void parse_continue(Parser *parser, Statement *statement) {
    parse_break(parser, statement);
    statement->kind = STATEMENT_CONTINUE;
}

static void parse_tag(Parser *parser, Statement *statement) {
    static const struct {
        const char *name;
        void (*parse)(Parser *, Statement *);
    } tags[] = {
        {"if", parse_if},
        {"for", parse_for},
        {"set", parse_set},
        {"macro", parse_macro},
        {"filter", parse_filter_block},
        {"generation", parse_generation},
        {"break", parse_break},
        {"continue", parse_continue},
    };
    Str name = parser_expect_name(parser);
    for (size_t i = 0; i < LENGTH(tags); i++) {
        if (str_is(name, tags[i].name)) {
            tags[i].parse(parser, statement);
            return;
        }
    }
    pass_fail(parser->pass, "unknown tag '%.*s'", STR_SHOWN(name));
}

static Statement *parse_statement(Parser *parser) {
    Statement *statement = statement_new(parser);
    statement->kind = STATEMENT_OUTPUT;
    const Token *token = parser_advance(parser);
    if (token->kind == TOKEN_TEXT) {
        statement->value = parser_node(parser, EXPRESSION_CONSTANT, NULL);
        statement->value->constant = value_string(token->text);
        return statement;
    }
    pass_enter(parser->pass);
    if (token->kind == TOKEN_OPEN_OUTPUT)
        statement->value = parse_tuple(parser, parse_expression);
    else
        parse_tag(parser, statement);
    pass_leave(parser->pass);
    expect_close(parser);
    return statement;
}

Statement *parse_template(Parser *parser) {
    Statement *body = parse_statements(parser);
    if (parser_advance(parser)->kind != TOKEN_END)
        pass_fail(parser->pass, "'%.*s' belongs to no block", STR_SHOWN(parser->token->text));
    return body;
}
