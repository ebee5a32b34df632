// The tree of a compiled template. Rendering never changes it.
#pragma once

#include "text/jinja/value.h"

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_CONCATENATE,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_POWER,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_OR_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_OR_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} Operator;

typedef enum {
    EXPRESSION_CONSTANT,   // constant
    EXPRESSION_VARIABLE,   // name
    EXPRESSION_LIST,       // [items]
    EXPRESSION_TUPLE,      // (items)
    EXPRESSION_DICT,       // {items}, where keys and values alternate
    EXPRESSION_ATTRIBUTE,  // left.name
    EXPRESSION_ITEM,       // left[right]
    EXPRESSION_SLICE,      // left[items], which are start, stop and step
    EXPRESSION_CALL,       // left(items)
    EXPRESSION_FILTER,     // left | name(items)
    EXPRESSION_TEST,       // left is name(items)
    EXPRESSION_CAPTURED,   // the text of a block, as the input of the block's filters
    EXPRESSION_SIGN,       // op left
    EXPRESSION_NOT,        // not left
    EXPRESSION_AND,        // left and right
    EXPRESSION_OR,         // left or right
    EXPRESSION_BINARY,     // left op right
    EXPRESSION_COMPARISON, // left items, each of which is a binary expression with no left
    EXPRESSION_CHOICE,     // left if items else right, where right may be NULL
} ExpressionKind;

typedef struct Expression {
    ExpressionKind kind;
    Operator op;
    int line;
    Value constant;
    Str name;
    Str keyword; // of an argument that is passed by name; else its size is 0
    int stars;   // of an argument: 1 for *sequence, 2 for **mapping
    struct Expression *left, *right, *items, *next;
} Expression;

typedef enum {
    STATEMENT_OUTPUT,  // value
    STATEMENT_IF,      // if value: body, else: otherwise
    STATEMENT_FOR,     // for target in value if condition: body, else: otherwise
    STATEMENT_SET,     // target = value
    STATEMENT_CAPTURE, // renders body, and gives value, which filters it, to target or to the output
    STATEMENT_MACRO,   // name(target): body; the parameters are variables, whose right is their default
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
} StatementKind;

typedef struct Statement {
    StatementKind kind;
    int line;
    Str name;
    Expression *target, *value, *condition;
    struct Statement *body, *otherwise, *next;
} Statement;
