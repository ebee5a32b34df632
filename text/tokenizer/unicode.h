// What the tokenizer needs of Unicode. Text is valid UTF-8 unless a function says otherwise.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// How many bytes at the start of any `bytes` are valid UTF-8.
size_t utf8_valid_size(const char *bytes, size_t size);
// Appends any `bytes`, with one U+FFFD for each longest start of a character that is not finished.
void utf8_append_repaired(Buffer *out, const char *bytes, size_t size);
void utf8_append_nfc(Buffer *out, const char *text, size_t size);

// These move `*offset` over one character, which must be there, and return it.
int32_t utf8_next(const char *text, size_t size, size_t *offset);
int32_t utf8_previous(const char *text, size_t *offset);

bool unicode_is_space(int32_t character);
bool unicode_is_word(int32_t character);

// A byte-level vocabulary spells each byte as a printable character: a space is U+0120.
void spelling_append(Buffer *out, const char *bytes, size_t size);
// Appends the bytes that `text` spells, or `text` itself if it is no such spelling.
void spelling_append_bytes(Buffer *out, const char *text);
