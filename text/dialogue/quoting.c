#include "text/dialogue/quoting.h"

#include "text/tokenizer/parts.h"
#include "text/tokenizer/unicode.h"

#include <string.h>

static const char MARK[] = "\xef\xb7\x90"; // U+FDD0, a noncharacter, which Unicode keeps for such uses

// Some tokenizers add runs of white space, which structure nothing.
static const AddedToken *structure_at(const Tokenizer *tokenizer, bool normalized, const Buffer *text,
                                      size_t at) {
    const AddedToken *token =
        added_longest_at(&tokenizer->added, normalized, text->data + at, text->size - at);
    return token && strspn(token->content.data, " \t\r\n") < token->content.size ? token : NULL;
}

int32_t quote_text(const Tokenizer *tokenizer, const char *text, Buffer *out) {
    // Normalising could make a token of what was none. The two texts differ only in how they spell a space.
    Buffer plain = {0}, normal = {0};
    normalizer_apply((Normalizer){.nfc = tokenizer->normalizer.nfc}, FOLLOWS_TEXT, text, strlen(text),
                     &plain);
    normalizer_apply(tokenizer->normalizer, FOLLOWS_TEXT, text, strlen(text), &normal);
    int32_t broken = 0;
    for (size_t at = 0, next = 0, in_normal = 0; at < plain.size; at = next) {
        const AddedToken *token = structure_at(tokenizer, false, &plain, at);
        token = token ? token : structure_at(tokenizer, true, &normal, in_normal);
        utf8_next(plain.data, plain.size, &next);
        utf8_next(normal.data, normal.size, &in_normal);
        // A token of one character cannot be cut: it is a word of the vocabulary, or else is left out.
        bool is_whole = token && token->content.size == next - at;
        if (is_whole && !tokenizer->tokens.items[token->id].special)
            token = NULL;
        if (!(token && is_whole))
            buffer_append(out, plain.data + at, next - at);
        if (token)
            buffer_append_text(out, MARK);
        broken += token != NULL;
    }
    buffer_free(&plain);
    buffer_free(&normal);
    return broken;
}

bool quoted_encode(const Tokenizer *tokenizer, const int32_t *previous, const char *text, TokenList *out,
                   Error *error) {
    static const int32_t AFTER_TEXT = -1;
    for (size_t count_before = out->count; *text; previous = &AFTER_TEXT) {
        const char *mark = strstr(text, MARK);
        size_t size = mark ? (size_t)(mark - text) : strlen(text);
        if (!(previous ? tokenizer_encode_after(tokenizer, *previous, text, size, out, error)
                       : tokenizer_encode(tokenizer, text, size, false, out, error))) {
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
