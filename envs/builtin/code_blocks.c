#include "envs/builtin/code_blocks.h"

#include <strings.h>

#define FENCE "```"
#define REASONING_END "</think>"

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

// A fence in the middle of a line is the program's own, as in a string.
static const char *find_close(TextSpan rest) {
    for (TextSpan text = rest; (rest.start = span_find(rest, FENCE));) {
        const char *fence = rest.start;
        while (span_eat(&rest, "`"))
            continue;
        if (indent_of(fence, text) >= 0 || span_size(rest) == 0 || is_one_of(span_peek(rest, 0), "\r\n"))
            return fence;
    }
    return rest.end;
}

static TextSpan after_reasoning(TextSpan text) {
    for (const char *end; (end = span_find(text, REASONING_END));)
        text.start = end + strlen(REASONING_END);
    return text;
}

CodeBlocks code_blocks_find(TextSpan text) {
    CodeBlocks blocks = {0};
    PUSH(&blocks, (CodeBlock){text});
    bool found_named = false;
    TextSpan rest = text;
    for (const char *open; (open = span_find(rest, FENCE));) {
        for (rest.start = open; span_eat(&rest, "`");)
            continue;
        TextSpan language = span_trim(span_take_line(&rest));
        ptrdiff_t indent = indent_of(open, text);
        bool is_in_sentence = indent < 0 && span_size(language) > 0 && !isalpha(span_peek(language, 0));
        if (span_find(language, FENCE) || is_in_sentence)
            continue;
        if (blocks.items[0].text.end == text.end)
            blocks.items[0].text.end = open;
        const char *close = find_close(rest);
        // A block without a language is often the output of the one before it.
        if (names_python(language) && !found_named)
            blocks.count = 1;
        if (names_python(language) || (span_size(language) == 0 && !found_named))
            PUSH(&blocks, (CodeBlock){{rest.start, close}, indent < 0 ? 0 : (size_t)indent});
        found_named |= names_python(language);
        for (rest.start = close; span_eat(&rest, "`");)
            continue;
    }
    blocks.items[0].text = after_reasoning(blocks.items[0].text);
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
