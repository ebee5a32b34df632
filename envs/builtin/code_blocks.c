#include "envs/builtin/code_blocks.h"

#include <strings.h>

static bool names_python(TextSpan language) {
    return span_size(language) >= 2 && strncasecmp(language.start, "py", 2) == 0;
}

// The white space before `at`, if its line has nothing else there, and otherwise -1.
static ptrdiff_t indent_of(const char *at, TextSpan text) {
    const char *start = at;
    while (start > text.start && is_one_of((unsigned char)start[-1], " \t"))
        start--;
    return start == text.start || start[-1] == '\n' ? at - start : -1;
}

static void skip_fence(TextSpan *text, const char *fence) {
    while (span_peek(*text, 0) == (unsigned char)*fence)
        text->start++;
}

// A fence in the middle of a line is the program's own, as in a string.
static const char *find_close(TextSpan rest, const char *fence) {
    for (TextSpan text = rest; (rest.start = span_find(rest, fence));) {
        const char *close = rest.start;
        skip_fence(&rest, fence);
        if (indent_of(close, text) >= 0 || span_size(rest) == 0 || is_one_of(span_peek(rest, 0), "\r\n"))
            return close;
    }
    return rest.end;
}

// `line` is the rest of the fence's line. Tildes also underline headings, in docstrings too.
static bool opens_block(TextSpan fence, ptrdiff_t indent, TextSpan line) {
    if (*fence.start == '~')
        return indent >= 0 && (span_size(line) > 0 ? isalpha(span_peek(line, 0)) : span_size(fence) == 3);
    return !span_find(line, "```") && (indent >= 0 || span_size(line) == 0 || isalpha(span_peek(line, 0)));
}

// As in "python def f(x):", where a line break is lost. What else follows a language is a title or the like.
static const char *start_of_code(TextSpan line, const char *next_line) {
    static const char *const openings[] = {" def ", " class ", " import ", " from "};
    TextSpan rest = {span_find(line, " "), line.end};
    for (size_t i = 0; rest.start && i < LENGTH(openings); i++)
        if (span_eat(&(TextSpan){rest.start, rest.end}, openings[i]))
            return rest.start + 1;
    return next_line;
}

static void add_fenced(CodeBlocks *blocks, TextSpan text, const char *fence) {
    bool found_named = false;
    TextSpan rest = text;
    for (const char *open; (open = span_find(rest, fence));) {
        rest.start = open;
        skip_fence(&rest, fence);
        TextSpan marks = {open, rest.start}, language = span_trim(span_take_line(&rest));
        ptrdiff_t indent = indent_of(open, text);
        if (!opens_block(marks, indent, language))
            continue;
        if (blocks->items[0].text.end == text.end)
            blocks->items[0].text.end = open;
        const char *close = find_close(rest, fence);
        // A block without a language is often the output of the one before it.
        if (names_python(language) && !found_named)
            blocks->count = 1;
        if (names_python(language) || (span_size(language) == 0 && !found_named))
            PUSH(blocks,
                 (CodeBlock){{start_of_code(language, rest.start), close}, indent < 0 ? 0 : (size_t)indent});
        found_named |= names_python(language);
        rest.start = close;
        skip_fence(&rest, fence);
    }
}

// As in ```python print(1)```. One that no white space precedes is in a string of the program's.
static void add_inline(CodeBlocks *blocks, TextSpan text) {
    TextSpan rest = text;
    for (const char *open; (open = span_find(rest, "```"));) {
        rest.start = open;
        skip_fence(&rest, "`");
        TextSpan code = {rest.start, span_find(rest, "```")};
        if (!code.end)
            return;
        rest.start = code.end;
        skip_fence(&rest, "`");
        const char *space = span_find(code, " ");
        TextSpan word = {code.start, space ? space : code.start};
        if (span_is(word, "py") || span_is(word, "python") || span_is(word, "python3"))
            code.start = space;
        if (open == text.start || isspace((unsigned char)open[-1]))
            PUSH(blocks, (CodeBlock){span_trim(code)});
    }
}

// Prompts in the style of DeepSeek-R1 ask for these tags.
static TextSpan within_answer(TextSpan text) {
    const char *open = span_find(text, "<answer>");
    if (!span_ends_with(span_trim(text), "</answer>"))
        return text;
    TextSpan inside = {open ? open + strlen("<answer>") : text.start,
                       span_trim(text).end - strlen("</answer>")};
    bool leaves_code_out = span_find(text, "```") && !span_find(inside, "```");
    return leaves_code_out ? text : inside;
}

// A text has one style of fence. The others are then a part of its prose or its code.
CodeBlocks code_blocks_find(TextSpan text) {
    CodeBlocks blocks = {0};
    text = within_answer(text);
    PUSH(&blocks, (CodeBlock){text});
    add_fenced(&blocks, text, "```");
    if (blocks.count == 1)
        add_fenced(&blocks, text, "~~~");
    if (blocks.count == 1)
        add_inline(&blocks, text);
    return blocks;
}

// The code may begin further left than its fence.
static size_t indent_to_drop(CodeBlock block) {
    TextSpan code = span_trim(block.text);
    ptrdiff_t first = indent_of(code.start, block.text);
    return first < 0 ? 0 : (size_t)first < block.indent ? (size_t)first : block.indent;
}

void code_block_append(CodeBlock block, Buffer *out) {
    size_t indent = indent_to_drop(block), to_drop = indent;
    for (const char *at = block.text.start; at < block.text.end; at++) {
        if (to_drop > 0 && is_one_of((unsigned char)*at, " \t")) {
            to_drop--;
            continue;
        }
        buffer_append(out, *at ? at : "\x1a", 1);
        to_drop = *at == '\n' ? indent : 0;
    }
}

TextSpan code_find(TextSpan text) {
    CodeBlocks blocks = code_blocks_find(text);
    TextSpan last = blocks.items[blocks.count - 1].text;
    free(blocks.items);
    return last;
}
