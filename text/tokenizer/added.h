// Added tokens, such as <|im_end|>: they are found in the text before it is cut into words.
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

typedef struct {
    Buffer content; // not empty
    int32_t id;
    bool normalized;     // looked for after normalising, and not before
    bool single_word;    // only where no letter or digit touches it
    bool lstrip, rstrip; // takes the white space on that side with it
} AddedToken;

typedef struct {
    VECTOR(AddedToken) list;
    size_t by_first_byte[257]; // where the tokens that start with each byte begin in `list`
    const char *normal_prefix; // what the normaliser puts before each normalized token; `content` lacks it
} AddedTokens;

typedef struct {
    size_t start, end;
    int32_t id;
} AddedMatch;

// Call once, after the last change to the list.
void added_index(AddedTokens *added);
// The longest token that `text`, which is not empty, starts with, or NULL.
const AddedToken *added_longest_at(const AddedTokens *added, bool normalized, const char *text, size_t size);
// Finds the leftmost, and there the longest, token at or after `from` in valid UTF-8.
bool added_find(const AddedTokens *added, bool normalized, const char *text, size_t size, size_t from,
                AddedMatch *match);
// How many bytes of `text` the token `id` takes with it, when it stands before them.
size_t added_spaces_after(const AddedTokens *added, int32_t id, const char *text, size_t size);
void added_free(AddedTokens *added);
