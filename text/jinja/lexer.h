// Cuts a template into tokens. Comments, raw blocks and all control of white space end here.
#pragma once

#include "text/jinja/value.h"

typedef enum {
    TOKEN_TEXT,
    TOKEN_OPEN_OUTPUT, // {{
    TOKEN_OPEN_TAG,    // {%
    TOKEN_CLOSE,       // }} or %}, whichever matches
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_LITERAL,
    TOKEN_END,
} TokenKind;

typedef struct Token {
    TokenKind kind;
    int line;
    Str text;
    Value literal;
    const struct Token *next; // TOKEN_END follows itself
} Token;

// The tokens do not point into `source`.
const Token *lex_template(Pass *pass, Str source);
