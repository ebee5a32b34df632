// Steps through a text that ends at its first NUL.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#define SPACES " \t\r\n"

static inline void skip_spaces(const char **at) {
    *at += strspn(*at, SPACES);
}

static inline bool skip_word(const char **at, const char *word) {
    bool is_there = strncmp(*at, word, strlen(word)) == 0;
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

// The valid UTF-8 from `start` to `end`, without the white space around it.
static inline json_t *trimmed_string(const char *start, const char *end) {
    while (start < end && strchr(SPACES, *start))
        start++;
    while (end > start && strchr(SPACES, end[-1]))
        end--;
    return json_stringn(start, (size_t)(end - start));
}
