// A stretch of a file in memory, which moves on as the file is read.
#pragma once

#include "base/fail.h"

#include <stddef.h>
#include <stdint.h>

// Set the first two fields and leave the rest zero. Several windows may share a descriptor.
typedef struct {
    int descriptor;
    size_t ahead; // bytes to read beyond those that are asked for
    char *bytes;
    size_t size, capacity;
    int64_t offset; // of `bytes` in the file
    bool is_last;   // the file ends where the window does
} Window;

typedef struct {
    const char *at, *end;
} Stretch;

static inline size_t stretch_size(Stretch text) {
    return (size_t)(text.end - text.at);
}

// Gives the bytes from `offset` on: at least `wanted`, unless the file ends first. They last until the
// next call.
bool window_at(Window *window, int64_t offset, size_t wanted, Stretch *out, Error *error);
void window_free(Window *window);

// Moves past `start` if the text begins with it.
bool stretch_skip(Stretch *text, const char *start);
void stretch_skip_space(Stretch *text);
// From after a JSON string's opening quote to after its closing one. False if a line or the text ends first.
bool stretch_skip_string(Stretch *text);
// LF, CRLF and a lone CR each end a line.
int64_t stretch_line_ends(Stretch text);
