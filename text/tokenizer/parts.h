// What a tokenizer is made of.
#pragma once

#include "text/tokenizer/added.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/splitter.h"

enum { TOKENIZER_MAX_IDS = 1 << 22, TOKENIZER_MAX_ADDED = 1 << 16 };

typedef struct Tokenizer {
    AddedTokens added;
    Normalizer normalizer;
    Splitter splitter;
    Bpe bpe;
    Decoder decoder;
    TokenList before, after; // the special tokens around a text
    VECTOR(Token) tokens;    // by id
    Buffer bytes;
    int32_t bos, eos; // or -1
} Tokenizer;
