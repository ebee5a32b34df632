#include "envs/builtin/math/latex.h"

#include "base/memory.h"

enum { MAX_NESTING = 16 };

// clang-format off
// Group 1 is what stands between the braces.
#define ARGUMENT " *\\{((?:[^{}]++|\\{(?1)\\})*+)\\}"
#define ONE_TOKEN " *+(\\\\[A-Za-z]+|[^{])"
#define TEXT_COMMAND COMMAND("text(?:bf|it|rm|normal)?|mbox|mathrm")
#define FONT_COMMAND "\\\\(?:mathbf|mathit|boldsymbol|bm|boxed|fbox|operatorname|(?:text)?color\\{\\w+\\})"

// Applied in this order, each again until it finds nothing, so none may match what it writes.
static const struct {
    const char *pattern, *replacement;
} REWRITES[] = {
    // So that a command runs into no letter when what follows it is dropped.
    {"(\\\\[A-Za-z]+)(?=[\\\\$])", "$1 "},

    // Layout. A bare comma between digits stays, since it may just as well part two numbers.
    {LATEX_TEXT "|\\\\(?:begin|end)\\{align(?:ed|\\*)\\}|(?:" LATEX_ROW "\\s*)?&(?==)", ""},
    {"(?<=\\d)(?:,\\\\!|\\{, ?\\}|\\\\,)\\s*(?=\\d{3}(?!\\d))", ""},
    {"\\{,\\}", "."},
    {"\\\\(?:left|right)\\.|" COMMAND("left|right|[bB]igg?[lr]?|(?:display|text)style|rm|bf") "|"
     "\\\\[!()\\[\\]]|\\\\?\\p{Sc}", ""},
    {"\\\\[,;: ]|[~\\n\\r\\t]|(?! )\\p{Zs}|" COMMAND("q?quad"), " "},
    {COMMAND("degree") "|°|\\^\\\\circ|\\^\\{\\\\circ\\}", " "},
    {FONT_COMMAND ARGUMENT, "$1"},
    {"(?<=[^ ,=*])\\*\\*(?=[\\w(-])", "^"}, // Python's power
    {"\\*\\*", ""},                         // Markdown's bold

    // Signs.
    {COMMAND("cdot|times") "|[×·⋅∗]", "*"},
    {COMMAND("div") "|[÷⁄]", "/"},
    {"[−–]|^ *" WORD("negative|minus"), "-"},
    {"±|\\+/-", "\\pm "},
    {COMMAND("leq|leqslant") "|≤|<=", "\\le "},
    {COMMAND("geq|geqslant") "|≥|>=", "\\ge "},
    {COMMAND("neq") "|≠| !=", "\\ne "},
    {COMMAND("sim") "|≈", "\\approx "},
    {COMMAND("[lr]?vert|mid"), "|"},
    {COMMAND("langle") "|（", "("},
    {COMMAND("rangle|rfloor|rceil") "|）", ")"},
    {"\\\\l(floor|ceil)" WORD_END, "\\$1("},
    {COMMAND("varnothing") "|∅|\\\\\\{\\\\\\}", "\\emptyset "},
    {WORD("inf|infinity") "|∞", "\\infty "},
    {"\\\\mathbb\\{R\\}|ℝ", "(-\\infty,\\infty)"},
    {"\\\\var(phi|epsilon)|(" LATEX_BARE_COMMAND ")", "\\$1$2"},
    {"\\\\begin\\{array\\}(?: *\\{[^}]*\\})?|\\\\begin\\{bmatrix\\}", "\\begin{pmatrix}"},
    {"\\\\end\\{(?:array|bmatrix)\\}", "\\end{pmatrix}"},

    // Words.
    {"\\\\(?:mathrm|text)\\{([ei])\\}|\\^\\{\\\\text\\{(?:st|[nr]d|th)\\}\\}", "$1"},
    {TEXT_COMMAND "\\{[ ,]*(?:(?i:and|or)|,) *\\}|" WORD("and|or") "|[;，]", ","},
    {", *,", ","},
    {" +(?=\\})|(?<=\\{) +|(?<=\\}|\\\\frac|\\\\sqrt) +(?=\\{)", ""},
    {TEXT_COMMAND "\\{\\}", ""},
    {TEXT_COMMAND ARGUMENT, LATEX_TEXT "$1" LATEX_TEXT},
    {",? *" LATEX_TEXT "for (?:all|every)" LATEX_TEXT " *[a-z]"
     "(?: *\\\\in *(?:\\\\mathbb\\{.\\}|\\(-\\\\infty,\\\\infty\\)))? *$", ""},

    // Arguments. Those who write √12 or \sqrt12 mean all of the number.
    {"\\\\[dtc](frac|binom)", "\\$1"},
    {"(?:^|\\{)([^{}]*?) *" COMMAND("over") " *([^{}]*)(?:\\}|$)", "\\frac{$1}{$2}"},
    {"(?:^|\\{)([^{}]*?) *" COMMAND("choose") " *([^{}]*)(?:\\}|$)", "\\binom{$1}{$2}"},
    {COMMAND("frac") ONE_TOKEN, "\\frac{$1}"},
    {"\\\\frac" ARGUMENT ONE_TOKEN, "\\frac{$1}{$2}"},
    {"(" COMMAND("sqrt") "(?: *\\[[^\\]]*\\])?+) *+(\\d+|\\\\[A-Za-z]+|[^{(])", "$1{$2}"},
    {"([\\^_])\\{([A-Za-z\\d])\\}(?!\\d)", "$1$2"},
};

// Applied before the rewrites.
static const struct {
    const char *from, *to;
} SPELLINGS[] = {
    {"\\%", "%"}, {"\\lt", "<"}, {"\\gt", ">"}, {"\\lbrace", "\\{"}, {"\\rbrace", "\\}"}, {"√", "\\sqrt "},
    {"∛", "\\sqrt[3]"}, {"∪", "\\cup "}, {"∈", "\\in "}, {"π", "\\pi "}, {"α", "\\alpha "}, {"β", "\\beta "},
    {"θ", "\\theta "}, {"λ", "\\lambda "}, {"μ", "\\mu "}, {"ω", "\\omega "}, {"Ω", "\\Omega "},
    {"½", "\\frac{1}{2}"}, {"⅓", "\\frac{1}{3}"}, {"⅔", "\\frac{2}{3}"}, {"¼", "\\frac{1}{4}"},
    {"¾", "\\frac{3}{4}"}, {"⁰", "0"}, {"¹", "1"}, {"²", "2"}, {"³", "3"}, {"⁴", "4"}, {"⁵", "5"},
    {"⁶", "6"}, {"⁷", "7"}, {"⁸", "8"}, {"⁹", "9"}, {"⁻", "-"},
};
// clang-format on

bool latex_eat(TextSpan *text, const char *token) {
    span_skip_spaces(text);
    TextSpan rest = *text;
    if (!span_eat(&rest, token) ||
        (token[0] == '\\' && isalpha((unsigned char)rest.start[-1]) && isalpha(span_peek(rest, 0))))
        return false;
    *text = rest;
    return true;
}

static Buffer respell(TextSpan text) {
    Buffer out = {0};
    while (span_size(text) > 0) {
        size_t i = span_peek(text, 0) == '\\' || span_peek(text, 0) >= 0x80 ? 0 : LENGTH(SPELLINGS);
        while (i < LENGTH(SPELLINGS) && !latex_eat(&text, SPELLINGS[i].from))
            i++;
        if (i < LENGTH(SPELLINGS))
            buffer_append_text(&out, SPELLINGS[i].to);
        else
            buffer_append(&out, text.start++, 1);
    }
    return out;
}

Buffer latex_normalize(TextSpan text) {
    Buffer raw = {0};
    buffer_append(&raw, text.start, span_size(text));
    // Text that was escaped once too often has \\frac for \frac.
    bool has_rows = span_find(text, "\\begin") || span_find(text, "&");
    regex_replace(&raw, "\\\\\\\\", has_rows ? LATEX_ROW : "\\");
    regex_replace(&raw, "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", "^{$0}");
    Buffer out = respell(span_of(raw.data, raw.size));
    buffer_free(&raw);
    for (size_t i = 0; i < LENGTH(REWRITES); i++)
        for (int depth = 0; depth < MAX_NESTING; depth++)
            if (!regex_replace(&out, REWRITES[i].pattern, REWRITES[i].replacement))
                break;
    return out;
}
