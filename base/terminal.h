// Users' text, and a model's, may hold anything. This keeps it from meaning something to a terminal.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// The next character of a text, as it is safe to show.
typedef struct {
    char text[8];
    size_t taken; // bytes of the text
} Visible;

// Control characters but line feed and tab, and those that reorder a line, are spelt out, as in \u001b, so
// JSON stays JSON with the same value. A byte that is not UTF-8 becomes \x9b or its like. `size` is above 0.
Visible terminal_next(const char *text, size_t size);

// Prints the text in that way. It allocates nothing, and a message takes one write. False after a failure.
bool terminal_print(FILE *out, const char *text);
