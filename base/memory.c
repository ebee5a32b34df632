#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory, size_t count, size_t size) {
    if (!memory)
        fatal("out of host memory, asking for %zu items of %zu bytes", count, size);
    return memory;
}

void *memory_zeroed(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size), count, size);
}

void *memory_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size), count, size);
}

void *memory_clone(const void *source, size_t count, size_t size) {
    void *copy = memory_resize(NULL, count, size);
    return count ? memcpy(copy, source, count * size) : copy;
}

void *memory_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    size_t doubled = *capacity ? 2 * *capacity : 8;
    *capacity = needed > doubled ? needed : doubled;
    return memory_resize(items, *capacity, size);
}

char *string_clone(const char *text) {
    return CLONE(char, text, strlen(text) + 1);
}

char *string_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text, 1, strlen(format));
}
