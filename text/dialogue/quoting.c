#include "text/dialogue/quoting.h"

#include "text/tokenizer/parts.h"
#include "text/tokenizer/unicode.h"

#include <string.h>

static const char MARK[] = "\xef\xb7\x90"; // U+FDD0, a noncharacter, which Unicode keeps for such uses

// Some tokenizers add runs of white space, which structure nothing.
static const AddedToken *structure_at(const Tokenizer *tokenizer, const char *text, size_t size) {
    for (int normalized = 0; normalized < 2; normalized++) {
        const AddedToken *token = added_longest_at(&tokenizer->added, normalized, text, size);
        if (token && strspn(token->content.data, " \t\r\n") < token->content.size)
            return token;
    }
    return NULL;
}

int32_t quote_text(const Tokenizer *tokenizer, const char *text, Buffer *out) {
    Buffer normal = {0}; // since normalising could make a token of what was none
    if (tokenizer->nfc)
        utf8_append_nfc(&normal, text, strlen(text));
    else
        buffer_append_text(&normal, text);
    int32_t broken = 0;
    for (size_t at = 0, next = 0; at < normal.size; at = next) {
        const AddedToken *token = structure_at(tokenizer, normal.data + at, normal.size - at);
        utf8_next(normal.data, normal.size, &next);
        // A token of one character cannot be cut: it is a word of the vocabulary, or else is left out.
        bool is_whole = token && token->content.size == next - at;
        if (is_whole && !tokenizer->tokens.items[token->id].special)
            token = NULL;
        if (!(token && is_whole))
            buffer_append(out, normal.data + at, next - at);
        if (token)
            buffer_append_text(out, MARK);
        broken += token != NULL;
    }
    buffer_free(&normal);
    return broken;
}

bool quoted_encode(const Tokenizer *tokenizer, const char *text, TokenList *out, Error *error) {
    size_t count_before = out->count;
    while (*text) {
        const char *mark = strstr(text, MARK);
        size_t size = mark ? (size_t)(mark - text) : strlen(text);
        if (!tokenizer_encode(tokenizer, text, size, false, out, error)) {
            out->count = count_before;
            return false;
        }
        text += size + (mark ? strlen(MARK) : 0);
    }
    return true;
}

static void append_clean(Buffer *out, const char *bytes, size_t size) {
    for (const char *nul; size > 0 && (nul = memchr(bytes, 0, size)); bytes = nul + 1) {
        utf8_append_repaired(out, bytes, (size_t)(nul - bytes));
        buffer_append_text(out, "\xef\xbf\xbd");
        size -= (size_t)(nul - bytes) + 1;
    }
    utf8_append_repaired(out, bytes, size);
}

static bool continues_character(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

// Both ends stay, since a program's output tends to end with its result or its error.
bool text_append_bounded(Buffer *out, const char *bytes, size_t size, size_t limit) {
    if (size <= limit) {
        append_clean(out, bytes, size);
        return false;
    }
    size_t head = limit / 2, tail = size - (limit - head);
    while (head > 0 && continues_character(bytes[head]))
        head--;
    while (tail < size && continues_character(bytes[tail]))
        tail++;
    append_clean(out, bytes, head);
    buffer_format(out, "\n[%zu bytes left out]\n", tail - head);
    append_clean(out, bytes + tail, size - tail);
    return true;
}
