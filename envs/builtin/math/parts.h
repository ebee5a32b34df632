// Takes normalized LaTeX apart, minding its brackets.
#pragma once

#include "envs/builtin/math/formula.h"

enum { MAX_PARTS = 32 };

typedef struct {
    Formula items[2 * MAX_PARTS]; // room for both signs of each \pm
    int count;
} Parts;

// Cuts at each separator outside brackets. What would give too many parts stays whole.
void parts_split(Formula whole, const char *separator, Parts *out);
// Strips `open` and `close` if they are a pair around all of the text.
bool parts_unwrap(Formula *formula, const char *open, const char *close);

// 1 for a bracket that opens, and -1 for one that closes.
static inline int bracket_step(unsigned char byte) {
    return is_one_of(byte, "([{") - is_one_of(byte, ")]}");
}
