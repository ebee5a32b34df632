// What a file's first bytes say about it: its encoding, or that it is not text at all.
#pragma once

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

// "UTF-16" or "UTF-32" if the bytes begin with a byte-order mark of one. NULL for all else, which is UTF-8.
const char *encoding_of_mark(const char *start, size_t size);
// Turns text with such a mark into UTF-8. Errors begin with `label`.
bool encoding_convert(Buffer *text, const char *label, Error *error);

// Refuses, by name, the binary formats that are mistaken for text.
bool encoding_check_text(const char *start, size_t size, Error *error);
bool encoding_is_parquet(const char *start, size_t size);
