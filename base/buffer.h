// A growing run of bytes. All zeros is an empty one.
#pragma once

#include "base/fail.h"

#include <stddef.h>

typedef struct {
    char *data; // ends in a NUL that `size` does not count; may be NULL while it is empty
    size_t size, capacity;
} Buffer;

// An empty one that takes so many bytes without growing.
Buffer buffer_with_room(size_t size);
void buffer_append(Buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(Buffer *buffer, const char *text);
void buffer_format(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(Buffer *buffer, size_t size);
// Never NULL.
const char *buffer_text(const Buffer *buffer);
// Hands the text to the caller, who frees it, and leaves the buffer empty. Never NULL.
char *buffer_take(Buffer *buffer);
void buffer_free(Buffer *buffer);
