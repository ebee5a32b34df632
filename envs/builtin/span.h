// Pieces of a text that need not end in a NUL, and the steps that every small parser here takes over them.
#pragma once

#include <ctype.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// The bytes from `start` up to `end`.
typedef struct {
    const char *start, *end;
} TextSpan;

// `text` may be NULL where `size` is 0.
static inline TextSpan span_of(const char *text, size_t size) {
    const char *start = size ? text : "";
    return (TextSpan){start, start + size};
}

// Empty unless the value is text.
static inline TextSpan span_of_json(const json_t *value) {
    return span_of(json_string_value(value), json_string_length(value));
}

static inline size_t span_size(TextSpan text) {
    return (size_t)(text.end - text.start);
}

// The byte `offset` into the text, or NUL past its end.
static inline unsigned char span_peek(TextSpan text, ptrdiff_t offset) {
    return offset < text.end - text.start ? (unsigned char)text.start[offset] : '\0';
}

static inline bool is_one_of(unsigned char byte, const char *set) {
    return byte && strchr(set, byte);
}

// Moves past `word` if the text begins with it.
static inline bool span_eat(TextSpan *text, const char *word) {
    size_t size = strlen(word);
    if (span_size(*text) < size || memcmp(text->start, word, size) != 0)
        return false;
    text->start += size;
    return true;
}

static inline void span_skip_spaces(TextSpan *text) {
    while (isspace(span_peek(*text, 0)))
        text->start++;
}

// Like span_eat, after any white space.
static inline bool span_eat_token(TextSpan *text, const char *word) {
    span_skip_spaces(text);
    return span_eat(text, word);
}

static inline TextSpan span_trim(TextSpan text) {
    span_skip_spaces(&text);
    while (text.end > text.start && isspace((unsigned char)text.end[-1]))
        text.end--;
    return text;
}

static inline int span_count_digits(TextSpan text) {
    int count = 0;
    while (isdigit(span_peek(text, count)))
        count++;
    return count;
}

static inline bool span_is(TextSpan text, const char *word) {
    return span_eat(&text, word) && text.start == text.end;
}

static inline bool span_ends_with(TextSpan text, const char *word) {
    return span_size(text) >= strlen(word) && span_is((TextSpan){text.end - strlen(word), text.end}, word);
}

// NULL if the text lacks the word.
static inline const char *span_find(TextSpan text, const char *word) {
    return memmem(text.start, span_size(text), word, strlen(word));
}

// Takes the text up to the next line break, and moves past that.
static inline TextSpan span_take_line(TextSpan *text) {
    const char *end = span_find(*text, "\n");
    TextSpan line = {text->start, end ? end : text->end};
    text->start = end ? end + 1 : text->end;
    return line;
}

// Takes the text up to the brace that closes one which is open at the start, and moves past that.
static inline bool span_take_braced(TextSpan *text, TextSpan *inside) {
    int depth = 1;
    for (const char *at = text->start; at < text->end; at++) {
        depth += (*at == '{') - (*at == '}');
        if (depth == 0) {
            *inside = (TextSpan){text->start, at};
            text->start = at + 1;
            return true;
        }
    }
    return false;
}
