// What a file's first bytes say about it: its encoding, or that it is not text at all.
#pragma once

#include "base/fail.h"

#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

// The name of the form of UTF-16 or UTF-32, or NULL for anything else. Without a byte-order mark, the
// first character must be ASCII.
const char *encoding_detect(const char *start, size_t size);

// Copies the rest of `in` to `out` as UTF-8. Errors begin with `label`.
bool encoding_convert(FILE *in, FILE *out, const char *encoding, const char *label, Error *error);

// Refuses, by name, the binary formats that are mistaken for text.
bool encoding_check_text(const char *start, size_t size, Error *error);
bool encoding_is_parquet(const char *start, size_t size);
