#include "envs/builtin/math/latex.h"

#include "base/memory.h"
#include "envs/builtin/math/words.h"

enum { MAX_DEPTH = 32 };

// Where one entry begins another, the longer comes first.
static const struct {
    const char *from, *to;
} SPELLINGS[] = {
    // clang-format off
    {"\\\\ &=", "="}, {"\\\\\n&=", "="}, {"&=", "="}, {"\\\\", "\\\\"}, {"\\left.", ""}, {"\\right.", ""},
    {"\\left", ""}, {"\\right", ""}, {"\\big", ""}, {"\\Big", ""}, {"\\bigl", ""}, {"\\bigr", ""},
    {"\\Bigl", ""}, {"\\Bigr", ""}, {"\\displaystyle", ""}, {"\\textstyle", ""}, {"\\rm", ""}, {"\\bf", ""},
    {"\\begin{aligned}", ""}, {"\\end{aligned}", ""}, {"\\begin{align*}", ""}, {"\\end{align*}", ""},
    {"\\!", ""}, {"\\,", " "}, {"\\;", " "}, {"\\:", " "}, {"\\ ", " "}, {"~", " "}, {"\\quad", " "},
    {"\\qquad", " "}, {"\n", " "}, {"\r", " "}, {"\t", " "}, {"\u00a0", " "}, {"\u2009", " "}, {"\u202f", " "},
    {"\\$", ""}, {"$", ""}, {"€", ""}, {"£", ""}, {"¥", ""}, {"₹", ""}, {"\\(", ""}, {"\\)", ""}, {"\\[", ""},
    {"\\]", ""}, {"^\\circ", " "}, {"^{\\circ}", " "}, {"\\degree", " "}, {"°", " "}, {"\\%", "%"},
    {LATEX_TEXT, ""}, {"\\cdot", "*"}, {"\\times", "*"}, {"×", "*"}, {"·", "*"}, {"⋅", "*"}, {"\\div", "/"},
    {"÷", "/"}, {"⁄", "/"}, {"−", "-"}, {"–", "-"}, {"½", "\\frac{1}{2}"}, {"⅓", "\\frac{1}{3}"},
    {"⅔", "\\frac{2}{3}"}, {"¼", "\\frac{1}{4}"}, {"¾", "\\frac{3}{4}"}, {"∛", "\\sqrt[3]"}, {"π", "\\pi "},
    {"α", "\\alpha "}, {"β", "\\beta "}, {"θ", "\\theta "}, {"λ", "\\lambda "}, {"μ", "\\mu "},
    {"ω", "\\omega "}, {"\\varphi", "\\phi "}, {"\\varepsilon", "\\epsilon "}, {"∞", "\\infty "},
    {"±", "\\pm "}, {"+/-", "\\pm "}, {"∪", "\\cup "}, {"∈", "\\in "}, {"≈", "\\approx "}, {"\\leq", "\\le "},
    {"\\leqslant", "\\le "}, {"≤", "\\le "}, {"<=", "\\le "}, {"\\geq", "\\ge "}, {"\\geqslant", "\\ge "},
    {"≥", "\\ge "}, {">=", "\\ge "}, {"\\lt", "<"}, {"\\gt", ">"}, {"\\neq", "\\ne "}, {"≠", "\\ne "},
    {" !=", "\\ne "}, {"\\varnothing", "\\emptyset "}, {"∅", "\\emptyset "}, {"\\{\\}", "\\emptyset "},
    {"\\mathbb{R}", "(-\\infty,\\infty)"}, {"ℝ", "(-\\infty,\\infty)"}, {"\\lbrace", "\\{"},
    {"\\rbrace", "\\}"}, {"\\langle", "("}, {"\\rangle", ")"}, {"（", "("}, {"）", ")"}, {"\\lvert", "|"},
    {"\\rvert", "|"}, {"\\vert", "|"}, {"\\mid", "|"}, {"\\dbinom", "\\binom"}, {"\\tbinom", "\\binom"},
    {"{bmatrix}", "{pmatrix}"}, {"\\end{array}", "\\end{pmatrix}"}, {";", ","}, {"，", ","}, {"{,}", "."},
    {"\\mathrm{e}", "e"}, {"\\mathrm{i}", "i"}, {"\\text{e}", "e"}, {"\\text{i}", "i"},
    // clang-format on
};

static const char *const TEXT_COMMANDS[] = {"\\text",       "\\textbf", "\\textit", "\\textrm",
                                            "\\textnormal", "\\mbox",   "\\mathrm"};
static const char *const FONT_COMMANDS[] = {"\\mathbf", "\\mathit", "\\boldsymbol",  "\\bm",
                                            "\\boxed",  "\\fbox",   "\\operatorname"};
static const char *const FRACTION_COMMANDS[] = {"\\frac", "\\dfrac", "\\tfrac", "\\cfrac"};
static const char *const SUPERSCRIPTS[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹", "⁻"};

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
    span_skip_spaces(text);
    TextSpan rest = *text;
    if (span_eat(&rest, "{") && span_take_braced(&rest, &argument)) {
        *text = rest;
        return argument;
    }
    argument.start = text->start;
    if (span_eat(text, "\\"))
        word_take(text);
    else if (!span_eat(text, "π") && span_size(*text) > 0)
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

static void append_comma(Buffer *out) {
    TextSpan before = span_trim(span_of(out->data, out->size));
    if (span_size(before) == 0 || before.end[-1] != ',')
        buffer_append_text(out, ",");
}

static void append_text(TextSpan words, int depth, Buffer *out) {
    words = span_trim(words);
    TextSpan joiner = words;
    span_eat(&joiner, ",");
    if (word_is_among(span_trim(joiner), "and or") || span_is(words, ","))
        append_comma(out);
    else if (span_size(words) > 0)
        append_between(LATEX_TEXT, words, LATEX_TEXT, depth, out);
}

// Plain text has "pi" for \pi.
static bool append_word(TextSpan *text, int depth, Buffer *out) {
    bool is_command = span_peek(*text, 0) == '\\' && isalpha(span_peek(*text, 1));
    const char *start = text->start;
    text->start += is_command;
    TextSpan word = word_take(text);
    if (span_size(word) == 0)
        return false;
    if (span_is(word, "sqrt"))
        append_root(text, depth, out);
    else if (word_is_among(word, "and or"))
        append_comma(out);
    else if (word_is_among(word, "inf infinity"))
        buffer_append_text(out, "\\infty ");
    else if (!is_command && islower(span_peek(word, 0)) && word_is_among(word, LATEX_BARE_COMMANDS))
        buffer_format(out, "\\%.*s", (int)span_size(word), word.start);
    else
        buffer_append(out, start, (size_t)(word.end - start));
    return true;
}

static bool append_command(TextSpan *text, int depth, Buffer *out) {
    if (eat_any(text, FRACTION_COMMANDS, LENGTH(FRACTION_COMMANDS))) {
        append_between("\\frac{", take_argument(text), "}", depth, out);
        append_between("{", take_argument(text), "}", depth, out);
    } else if (eat_here(text, "√")) {
        append_root(text, depth, out);
    } else if (eat_here(text, "\\begin{array}")) {
        take_argument(text);
        buffer_append_text(out, "\\begin{pmatrix}");
    } else if (eat_any(text, TEXT_COMMANDS, LENGTH(TEXT_COMMANDS))) {
        append_text(take_argument(text), depth, out);
    } else if (eat_any(text, FONT_COMMANDS, LENGTH(FONT_COMMANDS))) {
        append_between("", take_argument(text), "", depth, out);
    } else {
        return false;
    }
    return true;
}

static bool follows_digit(const Buffer *out) {
    return out->size > 0 && isdigit((unsigned char)out->data[out->size - 1]);
}

// A bare comma stays, since it may just as well part two numbers.
static bool skip_thousands_separator(TextSpan *text, const Buffer *out) {
    TextSpan rest = *text;
    if (!follows_digit(out) || !(span_eat(&rest, ",\\!") || span_eat(&rest, "{,}") ||
                                 span_eat(&rest, "{, }") || span_eat(&rest, "\\,")))
        return false;
    span_skip_spaces(&rest);
    if (span_count_digits(rest) != 3)
        return false;
    *text = rest;
    return true;
}

// Python's power, or else Markdown's bold.
static bool append_stars(TextSpan *text, Buffer *out) {
    if (!span_eat(text, "**"))
        return false;
    TextSpan before = span_trim(span_of(out->data, out->size));
    bool is_attached =
        span_size(before) == out->size && out->size > 0 && !is_one_of((unsigned char)before.end[-1], ",=");
    if (is_attached && (isalnum(span_peek(*text, 0)) || is_one_of(span_peek(*text, 0), "(-")))
        buffer_append_text(out, "^");
    return true;
}

// 0 if the text begins with none.
static char eat_superscript(TextSpan *text) {
    for (size_t i = 0; i < LENGTH(SUPERSCRIPTS); i++)
        if (eat_here(text, SUPERSCRIPTS[i]))
            return "0123456789-"[i];
    return 0;
}

static bool append_superscripts(TextSpan *text, Buffer *out) {
    char plain = eat_superscript(text);
    if (!plain)
        return false;
    buffer_append_text(out, "^{");
    for (; plain; plain = eat_superscript(text))
        buffer_append(out, &plain, 1);
    buffer_append_text(out, "}");
    return true;
}

static bool append_spelling(TextSpan *text, Buffer *out) {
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

static bool append_sign(TextSpan *text, int depth, Buffer *out) {
    return skip_thousands_separator(text, out) || append_spelling(text, out) ||
           append_command(text, depth, out) || append_short_script(text, out) || append_stars(text, out) ||
           append_superscripts(text, out);
}

static void normalize(TextSpan text, int depth, Buffer *out) {
    while (span_size(text) > 0)
        if (depth > MAX_DEPTH || !((!isalnum(span_peek(text, 0)) && append_sign(&text, depth, out)) ||
                                   append_word(&text, depth, out)))
            buffer_append(out, text.start++, 1);
}

// Text that was escaped once too often has \\frac for \frac. In a matrix, \\ ends a row.
void latex_normalize(TextSpan text, Buffer *out) {
    if (!span_find(text, "\\\\") || span_find(text, "\\begin") || span_find(text, "&")) {
        normalize(text, 0, out);
        return;
    }
    Buffer single = {0};
    for (; span_size(text) > 0; text.start++) {
        text.start += span_peek(text, 0) == '\\' && span_peek(text, 1) == '\\';
        buffer_append(&single, text.start, 1);
    }
    normalize(span_of(single.data, single.size), 0, out);
    buffer_free(&single);
}
