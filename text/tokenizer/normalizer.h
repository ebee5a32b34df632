// The normaliser: what happens to the text between added tokens before it is cut into words.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// SentencePiece spells a space so.
#define SPACE_MARK "\xe2\x96\x81"

// What a piece of text follows. It decides whether the piece gets a SPACE_MARK in front.
typedef enum { FOLLOWS_NOTHING, FOLLOWS_ADDED, FOLLOWS_TEXT } Follows;

// The order of these steps makes no difference.
typedef struct {
    bool nfc;
    bool marks_spaces; // replaces each with SPACE_MARK
    bool prepends;     // a SPACE_MARK
} Normalizer;

// Reads the "normalizer" of tokenizer.json, which may be NULL.
bool normalizer_read(Normalizer *normalizer, const json_t *description, Error *error);
// Appends the normal form of valid UTF-8.
void normalizer_apply(Normalizer normalizer, Follows follows, const char *text, size_t size, Buffer *out);

// Whether a normaliser or a decoder is the Replace of one text by another.
bool step_replaces(const json_t *step, const char *from, const char *to);
void append_replaced(Buffer *out, const char *text, size_t size, const char *from, const char *to);
