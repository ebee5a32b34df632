#include "text/jinja/lexer.h"

#include "base/memory.h"
#include "text/jinja/literals.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    Pass *pass;
    Str source, rest; // a NUL follows them
    Token *last;
} Lexer;

static void advance(Lexer *lexer, size_t size) {
    for (size_t i = 0; i < size; i++)
        lexer->pass->line += lexer->rest.data[i] == '\n';
    lexer->rest = str_from(lexer->rest, size);
}

static void skip_space(Lexer *lexer) {
    advance(lexer, lexer->rest.size - str_trim(lexer->rest, SIDE_LEFT).size);
}

// The token is the next `size` bytes.
static Token *emit(Lexer *lexer, TokenKind kind, size_t size) {
    Token *token = PASS_NEW(lexer->pass, Token);
    *token = (Token){.kind = kind, .line = lexer->pass->line, .text = str_part(lexer->rest, 0, size)};
    lexer->last->next = token;
    lexer->last = token;
    advance(lexer, size);
    return token;
}

// What stays of `text`, given the opening that follows it: `-` takes all white space, and a tag or
// a comment takes its own indentation unless it has a `+`.
static Str kept_text(const Lexer *lexer, Str text) {
    const char *opening = text.data + text.size;
    Str trimmed = str_trim(text, SIDE_RIGHT);
    if (opening[2] == '-')
        return trimmed;
    if (opening[1] == '{' || opening[2] == '+')
        return text;
    for (const char *at = opening; at >= trimmed.data + trimmed.size; at--)
        if (at == lexer->source.data || at[-1] == '\n')
            return str_part(text, 0, (size_t)(at - text.data));
    return text;
}

static void emit_text(Lexer *lexer, size_t size) {
    size_t kept = size == lexer->rest.size ? size : kept_text(lexer, str_part(lexer->rest, 0, size)).size;
    if (kept)
        emit(lexer, TOKEN_TEXT, kept);
    advance(lexer, size - kept);
}

static size_t opening_size(Str rest) {
    return rest.data[2] == '-' || rest.data[2] == '+' ? 3 : 2;
}

// The size of the closing that `rest` begins with, and of the white space that it takes; or 0.
static size_t closing_size(Str rest, const char *closing) {
    bool is_output = closing[0] == '}';
    if (str_starts(rest, str_of(closing)))
        return !is_output && rest.data[2] == '\n' ? 3 : 2;
    if (!rest.size || !str_starts(str_from(rest, 1), str_of(closing)))
        return 0;
    if (rest.data[0] == '-')
        return rest.size - str_trim(str_from(rest, 3), SIDE_LEFT).size;
    return !is_output && rest.data[0] == '+' ? 3 : 0;
}

static void skip_comment(Lexer *lexer) {
    Str rest = str_from(lexer->rest, opening_size(lexer->rest));
    while (!closing_size(rest, "#}")) {
        if (!rest.size)
            pass_fail(lexer->pass, "the comment is never closed");
        rest = str_from(rest, 1);
    }
    advance(lexer, lexer->rest.size - rest.size + closing_size(rest, "#}"));
}

// The size of the tag that `rest` begins with, if `name` is all that it holds; or 0.
static size_t bare_tag_size(Str rest, const char *name) {
    if (!str_starts(rest, str_of("{%")))
        return 0;
    Str inside = str_trim(str_from(rest, opening_size(rest)), SIDE_LEFT);
    if (!str_starts(inside, str_of(name)))
        return 0;
    inside = str_trim(str_from(inside, strlen(name)), SIDE_LEFT);
    size_t closing = closing_size(inside, "%}");
    return closing ? rest.size - inside.size + closing : 0;
}

static void lex_raw(Lexer *lexer) {
    Str tag = str_part(lexer->rest, 0, bare_tag_size(lexer->rest, "raw"));
    // Alone among tags, this one leaves the newline after it.
    bool leaves_newline = str_ends(tag, str_of("%}\n")) && !str_ends(tag, str_of("-%}\n"));
    advance(lexer, tag.size - leaves_newline);
    size_t size = 0;
    while (!bare_tag_size(str_from(lexer->rest, size), "endraw"))
        if (size++ == lexer->rest.size)
            pass_fail(lexer->pass, "'raw' has no 'endraw'");
    emit_text(lexer, size);
    advance(lexer, bare_tag_size(lexer->rest, "endraw"));
}

static size_t symbol_size(Lexer *lexer) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < LENGTH(pairs); i++)
        if (str_starts(lexer->rest, str_of(pairs[i])))
            return 2;
    if (!lexer->rest.data[0] || !strchr("+-*/%~[](){}<>=.:|,", lexer->rest.data[0]))
        pass_fail(lexer->pass, "unexpected character '%.*s'", (int)str_offset(lexer->rest, 1),
                  lexer->rest.data);
    return 1;
}

// Returns the change in the number of open braces.
static int lex_token(Lexer *lexer) {
    const char *at = lexer->rest.data;
    Value literal = {0};
    if (isalpha((unsigned char)*at) || *at == '_') {
        size_t size = 1;
        while (isalnum((unsigned char)at[size]) || at[size] == '_')
            size++;
        emit(lexer, TOKEN_NAME, size);
    } else if (isdigit((unsigned char)*at)) {
        // In `pairs.0.1` there is no fraction.
        size_t size = lex_number(lexer->pass, lexer->rest, at[-1] == '.', &literal);
        emit(lexer, TOKEN_LITERAL, size)->literal = literal;
    } else if (*at == '"' || *at == '\'') {
        size_t size = lex_string(lexer->pass, lexer->rest, &literal);
        emit(lexer, TOKEN_LITERAL, size)->literal = literal;
    } else {
        emit(lexer, TOKEN_SYMBOL, symbol_size(lexer));
    }
    return (*at == '{') - (*at == '}');
}

static void lex_code(Lexer *lexer, TokenKind opening, const char *closing) {
    int line = emit(lexer, opening, opening_size(lexer->rest))->line;
    int braces = 0;
    for (skip_space(lexer); braces > 0 || !closing_size(lexer->rest, closing); skip_space(lexer)) {
        if (!lexer->rest.size) {
            lexer->pass->line = line;
            pass_fail(lexer->pass, "'%s' is missing", closing);
        }
        braces += lex_token(lexer);
    }
    Token *token = emit(lexer, TOKEN_CLOSE, closing_size(lexer->rest, closing));
    token->text = str_of(closing);
}

static size_t text_size(Str rest) {
    for (size_t at = 0; at + 1 < rest.size; at++)
        if (rest.data[at] == '{' && rest.data[at + 1] && strchr("{%#", rest.data[at + 1]))
            return at;
    return rest.size;
}

static void check_encoding(Pass *pass, Str source) {
    for (size_t at = 0; at < source.size;) {
        size_t start = at;
        int32_t code = str_next(source, &at);
        pass->line += code == '\n';
        if (code >= 0x80 && at == start + 1)
            pass_fail(pass, "the template is not UTF-8");
    }
    pass->line = 1;
}

// Jinja knows one kind of newline, and drops one at the very end.
static Str normalized(Pass *pass, Str source) {
    if (source.size > JINJA_MAX_SOURCE)
        pass_fail(pass, "the template is larger than %d MiB", JINJA_MAX_SOURCE >> 20);
    source = str_replace(pass, source, str_of("\r\n"), str_of("\n"), -1);
    source = str_replace(pass, source, str_of("\r"), str_of("\n"), -1);
    source.size -= str_ends(source, str_of("\n"));
    check_encoding(pass, source);
    return (Str){str_terminated(pass, source), source.size};
}

const Token *lex_template(Pass *pass, Str source) {
    source = normalized(pass, source);
    Token head = {0};
    Lexer lexer = {pass, source, source, &head};
    for (emit_text(&lexer, text_size(lexer.rest)); lexer.rest.size;
         emit_text(&lexer, text_size(lexer.rest))) {
        if (lexer.rest.data[1] == '#')
            skip_comment(&lexer);
        else if (lexer.rest.data[1] == '{')
            lex_code(&lexer, TOKEN_OPEN_OUTPUT, "}}");
        else if (bare_tag_size(lexer.rest, "raw"))
            lex_raw(&lexer);
        else
            lex_code(&lexer, TOKEN_OPEN_TAG, "%}");
    }
    Token *end = emit(&lexer, TOKEN_END, 0);
    end->next = end;
    return head.next;
}
