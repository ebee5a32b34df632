#include "envs/builtin/math/words.h"

#include <strings.h>

TextSpan word_take(TextSpan *text) {
    const char *start = text->start;
    while (isalpha(span_peek(*text, 0)))
        text->start++;
    return (TextSpan){start, text->start};
}

bool word_next(TextSpan *text, TextSpan *word) {
    while (span_size(*text) > 0) {
        *word = word_take(text);
        if (span_size(*word) > 0)
            return true;
        if (*text->start++ == '\\')
            word_take(text);
    }
    return false;
}

bool word_is_among(TextSpan word, const char *words) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (size == span_size(word) && strncasecmp(words, word.start, size) == 0)
            return true;
    }
    return false;
}

bool word_occurs(TextSpan text, const char *words) {
    for (TextSpan word; word_next(&text, &word);)
        if (word_is_among(word, words))
            return true;
    return false;
}
