// Byte-pair encoding: the ids of one word.
#pragma once

#include "base/fail.h"
#include "text/tokenizer/token_list.h"

#include <jansson.h>

typedef struct {
    uint64_t pair; // 0 in an empty slot
    int32_t rank, id;
} Merge;

typedef struct {
    int32_t byte_ids[256]; // -1 where the vocabulary lacks the byte
    Merge *merges;         // a hash table, by pair
    size_t slot_mask, merge_count;
    json_t *whole_words; // with ignore_merges, the vocabulary: a word in it is one token
} Bpe;

// Reads the "model" of tokenizer.json. Call bpe_free after a failure too.
bool bpe_read(Bpe *bpe, const json_t *model, bool ignore_merges, Error *error);
// Appends to `out`, in O(size log size).
bool bpe_encode(const Bpe *bpe, const char *word, size_t size, TokenList *out, Error *error);
void bpe_free(Bpe *bpe);
