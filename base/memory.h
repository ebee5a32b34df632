// Host memory. Running out of it is fatal, so no caller checks for NULL. Release with free().
#pragma once

#include "base/fail.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

// Zeroed, and not NULL even for a count of 0.
#define NEW(type, count) ((type *)memory_zeroed(count, sizeof(type)))
#define CLONE(type, source, count) ((type *)memory_clone(source, count, sizeof(type)))

__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_clone(const void *source, size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t count, size_t size);

__attribute__((returns_nonnull)) char *string_clone(const char *text);
__attribute__((returns_nonnull)) char *string_format(const char *format, ...) PRINTF_LIKE(1, 2);

// A growing array. All zeros is an empty one; free(vector.items) releases it.
#define VECTOR(type)                                                                                         \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

// Appends an item: PUSH(&vector, value).
#define PUSH(vector, ...)                                                                                    \
    ((vector)->items = (__typeof__((vector)->items))memory_grow(                                             \
         (vector)->items, &(vector)->capacity, (vector)->count + 1, sizeof(__typeof__(*(vector)->items))),   \
     (vector)->items[(vector)->count] = (__VA_ARGS__), (void)(vector)->count++)

__attribute__((returns_nonnull)) void *memory_grow(void *items, size_t *capacity, size_t needed, size_t size);
