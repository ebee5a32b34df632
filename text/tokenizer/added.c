#include "text/tokenizer/added.h"

#include "text/tokenizer/unicode.h"

#include <string.h>

// Falling order puts a token before its own prefixes.
static int compare_tokens(const void *left, const void *right) {
    const char *a = ((const AddedToken *)left)->content.data, *b = ((const AddedToken *)right)->content.data;
    return a[0] != b[0] ? (uint8_t)a[0] - (uint8_t)b[0] : strcmp(b, a);
}

void added_index(AddedTokens *added) {
    if (added->list.count)
        qsort(added->list.items, added->list.count, sizeof(AddedToken), compare_tokens);
    for (size_t i = 0; i < added->list.count; i++)
        added->by_first_byte[(uint8_t)added->list.items[i].content.data[0] + 1]++;
    for (int byte = 0; byte < 256; byte++)
        added->by_first_byte[byte + 1] += added->by_first_byte[byte];
}

const AddedToken *added_longest_at(const AddedTokens *added, bool normalized, const char *text, size_t size) {
    const size_t *range = &added->by_first_byte[(uint8_t)text[0]];
    for (size_t i = range[0]; i < range[1]; i++) {
        const AddedToken *token = &added->list.items[i];
        if (token->normalized == normalized && token->content.size <= size &&
            memcmp(token->content.data, text, token->content.size) == 0)
            return token;
    }
    return NULL;
}

static bool touches_word(const char *text, size_t size, size_t start, size_t end) {
    return (start > 0 && unicode_is_word(utf8_previous(text, &start))) ||
           (end < size && unicode_is_word(utf8_next(text, size, &end)));
}

bool added_find(const AddedTokens *added, bool normalized, const char *text, size_t size, size_t from,
                AddedMatch *match) {
    for (size_t start = from, end = 0; start < size; start = end) {
        const AddedToken *token = added_longest_at(added, normalized, text + start, size - start);
        end = start + (token ? token->content.size : 1);
        if (!token || (token->single_word && touches_word(text, size, start, end)))
            continue;
        *match = (AddedMatch){start, end, token->id};
        while (token->lstrip && start > from && unicode_is_space(utf8_previous(text, &start)))
            match->start = start;
        while (token->rstrip && end < size && unicode_is_space(utf8_next(text, size, &end)))
            match->end = end;
        return true;
    }
    return false;
}

void added_free(AddedTokens *added) {
    for (size_t i = 0; i < added->list.count; i++)
        buffer_free(&added->list.items[i].content);
    free(added->list.items);
}
