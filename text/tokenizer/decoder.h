// The decoder: which bytes a token stands for, and how those of several become a text.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

typedef struct {
    bool byte_level;    // the vocabulary spells bytes; otherwise characters, as SentencePiece's does
    bool byte_fallback; // <0x41> is a byte
    bool strips_space;  // a text loses the space that it starts with
    bool strips_marks;  // its first token loses every SPACE_MARK
} Decoder;

typedef struct {
    size_t offset, size; // in the tokenizer's `bytes`; the size is 0 for an id with no token
    bool added, special;
    bool is_byte;  // it may be part of a character
    bool has_mark; // its spaces were SPACE_MARKs
} Token;

// Reads the "decoder" of tokenizer.json.
bool decoder_read(Decoder *decoder, const json_t *description, Error *error);
// Appends what `spelling` stands for to `bytes`, and notes that in `token`.
void decoder_define(Decoder decoder, const char *spelling, Buffer *bytes, Token *token);
// Appends valid UTF-8. `starts_text` is false for tokens that follow others.
void decoder_join(Decoder decoder, const char *bytes, const Token *tokens, size_t count, bool starts_text,
                  Buffer *out);
