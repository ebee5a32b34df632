// What a tokenizer is made of.
#pragma once

#include "text/tokenizer/added.h"
#include "text/tokenizer/splitter.h"

enum { TOKENIZER_MAX_IDS = 1 << 22, TOKENIZER_MAX_ADDED = 1 << 16 };

typedef struct {
    size_t offset, size; // in the tokenizer's `bytes`; the size is 0 for an id with no token
    bool added, special;
} Token;

typedef struct Tokenizer {
    AddedTokens added;
    bool nfc;
    Splitter splitter;
    Bpe bpe;
    TokenList before, after; // the special tokens around a text
    VECTOR(Token) tokens;    // by id
    Buffer bytes;
    int32_t bos, eos; // or -1
} Tokenizer;
