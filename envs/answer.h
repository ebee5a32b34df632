// Final answers to maths problems: finding one in a text, and telling whether two are the same.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The bytes from `start` up to `end`.
typedef struct {
    const char *start, *end;
} Span;

// The rest of the line after "####", or the inside of "\boxed{}", whichever comes last.
bool answer_find_marked(Span text, Span *answer);
bool answer_find_last_number(Span text, Span *answer);

// Numbers compare by exact value, and `given` may have a unit after it. Anything else compares as text,
// without white space.
bool answer_equal(Span given, Span expected);
