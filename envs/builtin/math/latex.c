#include "envs/builtin/math/latex.h"

#include "base/memory.h"

enum { MAX_DEPTH = 32 };

// Where one entry begins another, the longer comes first.
static const struct {
    const char *from, *to;
} SPELLINGS[] = {
    // clang-format off
    {"\\\\", "\\\\"}, {"\\left", ""}, {"\\right", ""}, {"\\big", ""}, {"\\Big", ""}, {"\\bigl", ""},
    {"\\bigr", ""}, {"\\Bigl", ""}, {"\\Bigr", ""}, {"\\displaystyle", ""}, {"\\rm", ""}, {"\\!", ""},
    {"\\,", " "}, {"\\;", " "}, {"\\:", " "}, {"\\ ", " "}, {"~", " "}, {"\\quad", " "}, {"\\qquad", " "},
    {"\\$", ""}, {"$", ""}, {"€", ""}, {"£", ""}, {"\\(", ""}, {"\\)", ""}, {"\\[", ""}, {"\\]", ""},
    {"^\\circ", ""}, {"^{\\circ}", ""}, {"\\degree", ""}, {"°", ""}, {"\\%", ""}, {"%", ""}, {LATEX_TEXT, ""},
    {"\\cdot", "*"}, {"\\times", "*"}, {"×", "*"}, {"·", "*"}, {"\\div", "/"}, {"÷", "/"}, {"−", "-"},
    {"²", "^2"}, {"³", "^3"}, {"π", "\\pi "}, {"∞", "\\infty "}, {"±", "\\pm "}, {"∪", "\\cup "},
    {"\\leq", "\\le "}, {"≤", "\\le "}, {"<=", "\\le "}, {"\\geq", "\\ge "}, {"≥", "\\ge "}, {">=", "\\ge "},
    {"\\lt", "<"}, {"\\gt", ">"}, {"\\neq", "\\ne "}, {"\\varnothing", "\\emptyset "}, {"\\dbinom", "\\binom"},
    {"{bmatrix}", "{pmatrix}"}, {", and ", ","}, {" and ", ","}, {" or ", ","},
    // clang-format on
};

static const char *const TEXT_COMMANDS[] = {"\\text",       "\\textbf", "\\textit", "\\textrm",
                                            "\\textnormal", "\\mbox",   "\\mathrm"};
static const char *const FONT_COMMANDS[] = {"\\mathbf", "\\mathit", "\\boldsymbol"};
static const char *const FRACTION_COMMANDS[] = {"\\frac", "\\dfrac", "\\tfrac", "\\cfrac"};

static bool eat_here(TextSpan *text, const char *token) {
    TextSpan rest = *text;
    if (span_peek(rest, 0) != (unsigned char)token[0] || !span_eat(&rest, token) ||
        (isalpha((unsigned char)rest.start[-1]) && token[0] == '\\' && isalpha(span_peek(rest, 0))))
        return false;
    *text = rest;
    return true;
}

bool latex_eat(TextSpan *text, const char *token) {
    span_skip_spaces(text);
    return eat_here(text, token);
}

static bool eat_any(TextSpan *text, const char *const *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (eat_here(text, tokens[i]))
            return true;
    return false;
}

// A group in braces, a command or one character.
static TextSpan take_argument(TextSpan *text) {
    TextSpan argument;
    if (span_eat_token(text, "{") && span_take_braced(text, &argument))
        return argument;
    argument.start = text->start;
    if (span_eat(text, "\\"))
        while (isalpha(span_peek(*text, 0)))
            text->start++;
    else if (span_size(*text) > 0)
        text->start++;
    argument.end = text->start;
    return argument;
}

static void normalize(TextSpan text, int depth, Buffer *out);

static void append_between(const char *before, TextSpan inside, const char *after, int depth, Buffer *out) {
    buffer_append_text(out, before);
    normalize(span_trim(inside), depth + 1, out);
    buffer_append_text(out, after);
}

static void append_root(TextSpan *text, int depth, Buffer *out) {
    buffer_append_text(out, "\\sqrt");
    span_skip_spaces(text);
    const char *close = span_peek(*text, 0) == '[' ? span_find(*text, "]") : NULL;
    if (close) {
        append_between("[", (TextSpan){text->start + 1, close}, "]", depth, out);
        text->start = close + 1;
    }
    // Those who write √12 or \sqrt12 mean all of the number.
    TextSpan digits = {text->start, text->start + span_count_digits(*text)};
    text->start = digits.end;
    if (span_size(digits) > 0 || span_peek(*text, 0) != '(')
        append_between("{", span_size(digits) ? digits : take_argument(text), "}", depth, out);
}

static void append_text(TextSpan words, int depth, Buffer *out) {
    words = span_trim(words);
    TextSpan before = span_trim(span_of(out->data, out->size));
    if (!span_is(words, "and") && !span_is(words, "or"))
        append_between(LATEX_TEXT, words, LATEX_TEXT, depth, out);
    else if (span_size(before) == 0 || before.end[-1] != ',')
        buffer_append_text(out, ",");
}

static bool append_command(TextSpan *text, int depth, Buffer *out) {
    if (eat_any(text, FRACTION_COMMANDS, LENGTH(FRACTION_COMMANDS))) {
        append_between("\\frac{", take_argument(text), "}", depth, out);
        append_between("{", take_argument(text), "}", depth, out);
    } else if (eat_here(text, "\\sqrt") || eat_here(text, "√") || eat_here(text, "sqrt")) {
        append_root(text, depth, out);
    } else if (eat_any(text, TEXT_COMMANDS, LENGTH(TEXT_COMMANDS))) {
        append_text(take_argument(text), depth, out);
    } else if (eat_any(text, FONT_COMMANDS, LENGTH(FONT_COMMANDS))) {
        append_between("", take_argument(text), "", depth, out);
    } else {
        return false;
    }
    return true;
}

// A bare comma stays, since it may just as well part two numbers.
static bool skip_thousands_separator(TextSpan *text, const Buffer *out) {
    TextSpan rest = *text;
    if (out->size == 0 || !isdigit((unsigned char)out->data[out->size - 1]) ||
        !(span_eat(&rest, ",\\!") || span_eat(&rest, "{,}") || span_eat(&rest, "\\,")))
        return false;
    span_skip_spaces(&rest);
    if (span_count_digits(rest) != 3)
        return false;
    *text = rest;
    return true;
}

static bool append_spelling(TextSpan *text, Buffer *out) {
    if (isalnum(span_peek(*text, 0)))
        return false;
    for (size_t i = 0; i < LENGTH(SPELLINGS); i++)
        if (eat_here(text, SPELLINGS[i].from)) {
            buffer_append_text(out, SPELLINGS[i].to);
            return true;
        }
    return false;
}

// x^{2} is x^2.
static bool append_short_script(TextSpan *text, Buffer *out) {
    if (!is_one_of(span_peek(*text, 0), "^_") || span_peek(*text, 1) != '{' ||
        !isalnum(span_peek(*text, 2)) || span_peek(*text, 3) != '}' || isdigit(span_peek(*text, 4)))
        return false;
    buffer_format(out, "%c%c", text->start[0], text->start[2]);
    text->start += 4;
    return true;
}

static void normalize(TextSpan text, int depth, Buffer *out) {
    while (span_size(text) > 0)
        if (depth > MAX_DEPTH ||
            !(skip_thousands_separator(&text, out) || append_command(&text, depth, out) ||
              append_spelling(&text, out) || append_short_script(&text, out)))
            buffer_append(out, text.start++, 1);
}

void latex_normalize(TextSpan text, Buffer *out) {
    normalize(text, 0, out);
}
