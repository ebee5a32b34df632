#include "text/tokenizer/added.h"

#include "text/tokenizer/unicode.h"

#include <string.h>

static int compare_tokens(const void *left, const void *right) {
    return strcmp(((const AddedToken *)left)->content.data, ((const AddedToken *)right)->content.data);
}

void added_index(AddedTokens *added) {
    if (added->list.count)
        qsort(added->list.items, added->list.count, sizeof(AddedToken), compare_tokens);
    for (size_t i = 0; i < added->list.count; i++)
        added->by_first_byte[(uint8_t)added->list.items[i].content.data[0] + 1]++;
    for (int byte = 0; byte < 256; byte++)
        added->by_first_byte[byte + 1] += added->by_first_byte[byte];
}

// Among tokens that agree up to `depth`, the first whose byte there is at least `byte`.
static size_t first_from(const AddedToken *tokens, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uint8_t)tokens[middle].content.data[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// It narrows the sorted list byte by byte, since Gemma has thousands of tokens that start alike.
const AddedToken *added_longest_at(const AddedTokens *added, bool normalized, const char *text, size_t size) {
    const AddedToken *tokens = added->list.items, *longest = NULL;
    size_t low = added->by_first_byte[(uint8_t)text[0]], high = added->by_first_byte[(uint8_t)text[0] + 1];
    for (size_t depth = 1; low < high; depth++) {
        for (; low < high && tokens[low].content.size == depth; low++)
            longest = tokens[low].normalized == normalized ? &tokens[low] : longest;
        if (depth == size)
            break;
        low = first_from(tokens, low, high, depth, (uint8_t)text[depth]);
        high = first_from(tokens, low, high, depth, (uint8_t)text[depth] + 1);
    }
    return longest;
}

static bool touches_word(const char *text, size_t size, size_t start, size_t end) {
    return (start > 0 && unicode_is_word(utf8_previous(text, &start))) ||
           (end < size && unicode_is_word(utf8_next(text, size, &end)));
}

static size_t skip_white_space(const char *text, size_t size, size_t at) {
    for (size_t next = at; next < size && unicode_is_space(utf8_next(text, size, &next));)
        at = next;
    return at;
}

bool added_find(const AddedTokens *added, bool normalized, const char *text, size_t size, size_t from,
                AddedMatch *match) {
    size_t prefix = normalized ? strlen(added->normal_prefix) : 0;
    for (size_t start = from, end = 0; start + prefix < size; start = end) {
        const AddedToken *token =
            prefix == 0 || memcmp(text + start, added->normal_prefix, prefix) == 0
                ? added_longest_at(added, normalized, text + start + prefix, size - start - prefix)
                : NULL;
        end = start + (token ? prefix + token->content.size : 1);
        if (!token || (token->single_word && touches_word(text, size, start, end)))
            continue;
        *match = (AddedMatch){start, end, token->id};
        while (token->lstrip && start > from && unicode_is_space(utf8_previous(text, &start)))
            match->start = start;
        if (token->rstrip)
            match->end = skip_white_space(text, size, end);
        return true;
    }
    return false;
}

size_t added_spaces_after(const AddedTokens *added, int32_t id, const char *text, size_t size) {
    size_t taken = 0;
    for (size_t i = 0; i < added->list.count; i++)
        if (added->list.items[i].id == id && added->list.items[i].rstrip)
            taken = skip_white_space(text, size, 0);
    return taken;
}

void added_free(AddedTokens *added) {
    for (size_t i = 0; i < added->list.count; i++)
        buffer_free(&added->list.items[i].content);
    free(added->list.items);
}
