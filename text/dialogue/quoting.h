// Keeps text from outside, such as a tool's reply, from forging the tokens that structure a chat.
//
// Wherever such text spells one of the tokenizer's added tokens, special or not, a mark goes in after the
// first character. The mark passes through the chat template, and the encoder cuts the text there. So the
// model reads the same characters, in ordinary pieces.
#pragma once

#include "text/tokenizer.h"

// Appends valid UTF-8 with marks. Returns how many added tokens it broke.
int32_t quote_text(const Tokenizer *tokenizer, const char *text, Buffer *out);
// Appends the ids of a text that may hold marks, or nothing on failure. `previous` is NULL for a whole text,
// and otherwise as in tokenizer_encode_after.
bool quoted_encode(const Tokenizer *tokenizer, const int32_t *previous, const char *text, TokenList *out,
                   Error *error);

// Appends any bytes as valid UTF-8 with no NUL. Past `limit` bytes, a note replaces the middle, and the
// result is true.
bool text_append_bounded(Buffer *out, const char *bytes, size_t size, size_t limit);
