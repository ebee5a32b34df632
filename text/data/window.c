#include "text/data/window.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool fill(Window *window, int64_t offset, size_t size, Error *error) {
    if (!window->bytes || size > window->capacity) {
        window->bytes = memory_resize(window->bytes, size + 1, 1);
        window->capacity = size;
    }
    window->offset = offset;
    window->size = 0;
    window->is_last = false;
    while (window->size < size && !window->is_last) {
        ssize_t got = pread(window->descriptor, window->bytes + window->size, size - window->size,
                            offset + (int64_t)window->size);
        if (got < 0 && errno != EINTR)
            return error_set(error, "%s", strerror(errno));
        window->size += got > 0 ? (size_t)got : 0;
        window->is_last = got == 0;
    }
    return true;
}

bool window_at(Window *window, int64_t offset, size_t wanted, Stretch *out, Error *error) {
    int64_t end = window->offset + (int64_t)window->size;
    bool holds = window->bytes && offset >= window->offset && offset <= end &&
                 (window->is_last || offset + (int64_t)wanted <= end);
    if (!holds && !fill(window, offset, wanted + window->ahead, error))
        return false;
    *out = (Stretch){window->bytes + (offset - window->offset), window->bytes + window->size};
    return true;
}

void window_free(Window *window) {
    free(window->bytes);
    window->bytes = NULL;
}

bool stretch_skip(Stretch *text, const char *start) {
    const char *at = text->at;
    for (; *start; start++, at++)
        if (at == text->end || *at != *start)
            return false;
    text->at = at;
    return true;
}

void stretch_skip_space(Stretch *text) {
    while (text->at < text->end && *text->at && strchr(" \n\r\t", *text->at))
        text->at++;
}

bool stretch_skip_string(Stretch *text) {
    const char *start = text->at;
    for (const char *quote; (quote = memchr(text->at, '"', stretch_size(*text)));) {
        const char *escapes = quote;
        while (escapes > start && escapes[-1] == '\\')
            escapes--;
        text->at = quote + 1;
        if ((quote - escapes) % 2 == 0)
            return !memchr(start, '\n', (size_t)(quote - start));
    }
    text->at = text->end;
    return false;
}

int64_t stretch_line_ends(Stretch text) {
    int64_t count = 0;
    for (const char *at = text.at; (at = memchr(at, '\n', (size_t)(text.end - at))); at++)
        count++;
    for (const char *at = text.at; (at = memchr(at, '\r', (size_t)(text.end - at))); at++)
        count += at + 1 == text.end || at[1] != '\n';
    return count;
}
