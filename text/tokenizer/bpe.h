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
    json_t *vocabulary; // only if one of the next two needs it
    bool ignore_merges; // a word in the vocabulary is one token
    bool by_characters; // merging starts from characters, and from bytes only where the vocabulary lacks one
    int32_t unknown;    // for a character whose bytes it lacks too; -1 drops that
    bool fuses_unknown; // a run of those is one token
} Bpe;

// Reads the vocabulary and the merges of tokenizer.json's "model", and the rest of it from `options`. Call
// bpe_free after a failure too.
bool bpe_read(Bpe *bpe, const json_t *model, const json_t *options, bool byte_level, Error *error);
// Appends to `out`, in O(size log size).
bool bpe_encode(const Bpe *bpe, const char *word, size_t size, TokenList *out, Error *error);
void bpe_free(Bpe *bpe);
