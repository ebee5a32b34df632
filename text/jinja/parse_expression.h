// Jinja's grammar of expressions.
#pragma once

#include "text/jinja/parser.h"

Expression *parse_expression(Parser *parser);
// An expression that leaves a following `if` alone.
Expression *parse_disjunction(Parser *parser);
// One `item`, or a tuple of them if there is a comma.
Expression *parse_tuple(Parser *parser, Expression *(*item)(Parser *));
// `name` or `name(arguments)`, after the bar.
Expression *parse_filter(Parser *parser, Expression *input);
