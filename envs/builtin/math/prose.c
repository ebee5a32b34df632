#include "envs/builtin/math/prose.h"

#include "base/integers.h"
#include "base/memory.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/latex.h"
#include "envs/builtin/math/unit.h"
#include "envs/builtin/math/words.h"

enum { MAX_BRACKETS = 16 };

// Those from TOKEN_NUMBER on can end a mention.
typedef enum {
    TOKEN_BREAK,
    TOKEN_WORD,
    TOKEN_COMMA,
    TOKEN_OPERATOR,
    TOKEN_CURRENCY,
    TOKEN_OPEN,
    TOKEN_NUMBER,
    TOKEN_FORMULA, // between dollars or the like
    TOKEN_COMMAND,
    TOKEN_LETTERS, // few enough to be variables
    TOKEN_SUFFIX,
    TOKEN_CLOSE,
} TokenKind;

typedef struct {
    TokenKind kind;
    TextSpan text;
    bool is_spaced; // from the one before it
} Token;

// Where one entry begins another, the longer comes first.
static const struct {
    TokenKind kind;
    const char *signs[24];
} SIGNS[] = {
    {TOKEN_BREAK, {"<<", ">>", "->", "=>", "--", "\\\\"}},
    {TOKEN_OPERATOR, {"+", "-", "*", "/", "^", "_", "=", "<", ">", "−", "×",
                      "·", "⋅", "÷", "±", "≤", "≥", "≠", "≈", "∪", "∈"}},
    {TOKEN_CURRENCY, {"\\$", "$", "€", "£", "¥", "₹"}},
    {TOKEN_OPEN, {"(", "[", "\\{"}},
    {TOKEN_CLOSE, {")", "]", "\\}"}},
    {TOKEN_COMMA, {",", ";"}},
    {TOKEN_COMMAND, {"π", "∞", "√", "∛", "½", "⅓", "⅔", "¼", "¾", "∅", "\\,", "\\!", "\\;"}},
    {TOKEN_SUFFIX, {"%", "\\%", "°", "⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹", "⁻"}},
};

static const char OPERATOR_COMMANDS[] = "cdot times div pm le leq ge geq ne neq lt gt approx in cup";
static const char BREAK_COMMANDS[] = "rightarrow implies to therefore quad qquad begin end";
static const char SHORT_WORDS[] = "an as at be by he if in is it of on or so to we";

// No answer is longer, and the bound keeps the whole search linear.
static TextSpan within_reach(TextSpan text) {
    return (TextSpan){text.start, text.start + SMALLER(span_size(text), (size_t)MAX_ANSWER_BYTES)};
}

static bool eat_between(TextSpan *text, const char *open, const char *close) {
    TextSpan rest = *text;
    const char *end = span_eat(&rest, open) ? span_find(within_reach(rest), close) : NULL;
    if (end)
        text->start = end + strlen(close);
    return end;
}

// In "$5 for $6" and "$5 for each of $n$ days", the first dollar is money.
static bool eat_inline_formula(TextSpan *text) {
    if (span_peek(*text, 0) != '$')
        return false;
    TextSpan reach = within_reach(*text), inside = {text->start + 1, text->start + 1};
    while (inside.end < reach.end && *inside.end != '\n' && (*inside.end != '$' || inside.end[-1] == '\\'))
        inside.end++;
    TextSpan after = {inside.end, text->end};
    if (!span_eat(&after, "$"))
        return false;
    if (isdigit(span_peek(inside, 0))) {
        bool has_words = false;
        for (TextSpan rest = inside, word; !has_words && word_next(&rest, &word);)
            has_words = span_size(word) > 1 && word.start[-1] == ' ';
        if (isdigit(span_peek(after, 0)) || (has_words && !span_find(inside, "\\") && inside.end[-1] == ' '))
            return false;
    }
    *text = after;
    return true;
}

static bool eat_formula(TextSpan *text, unsigned char before) {
    if (span_peek(*text, 0) == '$')
        return eat_between(text, "$$", "$$") ||
               (!(isdigit(before) && span_peek(*text, 1) != '\\' && span_peek(*text, 1) != '^') &&
                eat_inline_formula(text));
    return span_peek(*text, 0) == '\\' &&
           (eat_between(text, "\\(", "\\)") || eat_between(text, "\\[", "\\]") ||
            eat_between(text, "\\begin{pmatrix}", "\\end{pmatrix}") ||
            eat_between(text, "\\begin{bmatrix}", "\\end{bmatrix}"));
}

static void eat_number(TextSpan *text) {
    for (TextSpan rest = *text; isdigit(span_peek(rest, 0));) {
        text->start = rest.start += span_count_digits(rest);
        if (span_eat(&rest, ",\\!"))
            span_eat(&rest, " ");
        else if (!span_eat(&rest, "{,}"))
            rest.start += is_one_of(span_peek(rest, 0), ".,:");
    }
    if (span_size(*text) > 1 && text->start[0] == '.' && text->start[1] == '\\' && span_peek(*text, 2) == 'o')
        text->start++; // 0.\overline{3}
}

// Digits that hang on a word are part of it: "step2", "inches^2".
static TokenKind eat_word(TextSpan *text, unsigned char before) {
    TextSpan word = word_take(text);
    if (islower(span_peek(word, 0)) && word_is_among(word, LATEX_BARE_COMMANDS))
        return TOKEN_COMMAND;
    if (isdigit(before) ? span_size(word) <= 3 : span_size(word) <= 2 && !word_is_among(word, SHORT_WORDS))
        return TOKEN_LETTERS;
    while (!eat_between(text, "^{", "}") && (isalnum(span_peek(*text, 0)) || span_peek(*text, 0) == '^'))
        text->start++;
    return TOKEN_WORD;
}

static TokenKind eat_command(TextSpan *text) {
    text->start++;
    TextSpan name = word_take(text);
    if (word_is_among(name, OPERATOR_COMMANDS))
        return TOKEN_OPERATOR;
    if (!word_is_among(name, BREAK_COMMANDS))
        return TOKEN_COMMAND;
    eat_between(text, "{", "}");
    return TOKEN_BREAK;
}

// A group that is cut off takes the rest along, so that no piece of it passes for a value.
static TokenKind eat_group(TextSpan *text) {
    TextSpan reach = within_reach(*text), inside;
    reach.start++;
    text->start = span_take_braced(&reach, &inside) ? reach.start : reach.end;
    return TOKEN_SUFFIX;
}

// <answer>, </b> or <|im_end|>.
static bool eat_tag(TextSpan *text) {
    TextSpan rest = *text;
    if (!span_eat(&rest, "<"))
        return false;
    while (isalpha(span_peek(rest, 0)) || is_one_of(span_peek(rest, 0), "/|_"))
        rest.start++;
    if (!span_eat(&rest, ">"))
        return false;
    *text = rest;
    return true;
}

static TokenKind eat_token(TextSpan *text, unsigned char before) {
    unsigned char first = span_peek(*text, 0), second = span_peek(*text, 1);
    if (isalpha(first))
        return eat_word(text, before);
    if (isdigit(first) || (first == '.' && isdigit(second) && !isalnum(before) && !is_one_of(before, ")."))) {
        span_eat(text, ".");
        eat_number(text);
        return TOKEN_NUMBER;
    }
    if (eat_formula(text, before))
        return TOKEN_FORMULA;
    if (first == '\\' && isalpha(second))
        return eat_command(text);
    if (first == '{')
        return eat_group(text);
    if (first == '*' && span_eat(text, "**")) // a power, or else bold
        return (isalnum(before) || before == ')') && isdigit(span_peek(*text, 0)) ? TOKEN_OPERATOR
                                                                                  : TOKEN_BREAK;
    if (first == '|' && !(isspace(before) && (!second || isspace(second))) &&
        span_eat(text, "|")) // no table's
        return TOKEN_SUFFIX;
    if (eat_tag(text))
        return TOKEN_BREAK;
    for (size_t i = 0; i < LENGTH(SIGNS); i++)
        for (const char *const *sign = SIGNS[i].signs; *sign; sign++)
            if ((unsigned char)**sign == first && span_eat(text, *sign))
                return SIGNS[i].kind;
    text->start += span_size(*text) > 0;
    return TOKEN_BREAK;
}

static Token token_after(Token last, const char *end) {
    TextSpan rest = {last.text.end, end};
    while (span_eat(&rest, " ") || span_eat(&rest, "\u00a0") || span_eat(&rest, "\u202f")) {
    }
    Token token = {.text.start = rest.start, .is_spaced = rest.start > last.text.end};
    token.kind =
        eat_token(&rest, token.is_spaced || span_size(last.text) == 0 ? ' ' : (unsigned char)rest.start[-1]);
    token.text.end = rest.start;
    return token;
}

// The "x" of "2 x" and the "cm" of "2 cm^2", but not the "a" of "$2 a day" or the "T" of "2 T-shirts".
static bool is_factor(Token letters, TextSpan after) {
    if (span_size(letters.text) > 1)
        return span_peek(after, 0) == '^';
    return !is_one_of(span_peek(letters.text, 0), "aAI") &&
           !(is_one_of(span_peek(after, 0), "'.-") && isalpha(span_peek(after, 1)));
}

// Whether two operands with a space between them are one value.
static bool are_joined(Token last, Token next, TextSpan after) {
    bool is_short_word =
        last.kind == TOKEN_LETTERS && (span_size(last.text) > 1 || is_one_of(span_peek(last.text, 0), "aAI"));
    if (last.kind == TOKEN_COMMAND || last.kind == TOKEN_CURRENCY || *last.text.start == '{' ||
        next.kind == TOKEN_COMMAND || (next.kind == TOKEN_SUFFIX && *next.text.start != '{'))
        return !is_short_word;
    if (next.kind == TOKEN_LETTERS)
        return !is_short_word && is_factor(next, after);
    if (next.kind != TOKEN_NUMBER)
        return false;
    if (last.kind == TOKEN_NUMBER) // 1 000 and 1 4/5
        return span_count_digits(next.text) == 3 || span_peek(after, 0) == '/';
    return span_is(last.text, "x") && span_is(next.text, "10") && span_peek(after, 0) == '^';
}

static bool continues(Token last, Token next, int depth, const char *end) {
    TextSpan after = {next.text.end, end};
    if (next.kind == TOKEN_WORD)
        return last.kind >= TOKEN_NUMBER && last.kind != TOKEN_LETTERS && unit_changes_value(next.text);
    if (next.kind == TOKEN_BREAK || last.kind == TOKEN_WORD)
        return false;
    if (depth > 0 || next.kind == TOKEN_COMMA || next.kind == TOKEN_CLOSE)
        return depth > 0;
    return last.kind == TOKEN_OPERATOR || next.kind == TOKEN_OPERATOR || !next.is_spaced ||
           are_joined(last, next, after);
}

// A dash is a sign only before its number and after no word: elsewhere it is a hyphen or a bullet.
static bool can_begin(Token last, Token token, const char *end) {
    if (token.kind != TOKEN_OPERATOR)
        return token.kind > TOKEN_OPERATOR && token.kind != TOKEN_CLOSE;
    if (span_is(token.text, "-"))
        return (token.is_spaced || last.kind != TOKEN_WORD) &&
               (span_size(last.text) == 0 || span_peek((TextSpan){token.text.end, end}, 0) != ' ');
    return !is_one_of(span_peek(token.text, 0), "=*/_") && !span_is(token.text, "≈") &&
           !span_is(token.text, "\\approx");
}

// Reads on from the first token of a mention, and gives the last one that it read. The mention stays empty
// if the tokens are only letters, or leave a bracket open: then the search goes on inside that.
static Token read_mention(Token token, const char *end, Mention *mention) {
    Token opened[MAX_BRACKETS];
    const char *result = token.text.start;
    *mention = (Mention){{result, result}, result};
    bool has_maths = false;
    for (int depth = 0;;) {
        if (token.kind == TOKEN_OPEN && depth == MAX_BRACKETS)
            return token;
        if (token.kind == TOKEN_OPEN)
            opened[depth++] = token;
        depth -= token.kind == TOKEN_CLOSE;
        has_maths |= (token.kind >= TOKEN_NUMBER && token.kind <= TOKEN_COMMAND) || *token.text.start == '{';
        if (depth == 0 && span_is(token.text, "="))
            result = token.text.end;
        if (depth == 0 && has_maths && (token.kind >= TOKEN_NUMBER || token.kind == TOKEN_WORD))
            *mention = (Mention){{mention->text.start, token.text.end}, result};
        Token next = token_after(token, end);
        if (!continues(token, next, depth, end))
            return depth > 0 ? opened[depth - 1] : token;
        token = next;
    }
}

bool prose_next_mention(TextSpan *text, Mention *mention) {
    for (Token last = {.text = {text->start, text->start}}; last.text.end < text->end;) {
        Token token = token_after(last, text->end);
        if (!can_begin(last, token, text->end)) {
            last = token;
            continue;
        }
        last = read_mention(token, text->end, mention);
        if (span_size(mention->text) > 0) {
            text->start = last.text.end;
            return true;
        }
    }
    return false;
}
