#include "base/words.h"

#include <stdarg.h>

void words_add(Words *words, ...) {
    va_list arguments;
    va_start(arguments, words);
    for (const char *word; (word = va_arg(arguments, const char *));)
        PUSH(words, string_clone(word));
    va_end(arguments);
    PUSH(words, NULL);
    words->count--;
}

void words_free(Words *words) {
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (Words){0};
}
