// The pre-tokenizer: cuts text into the words within which bytes may merge.
#pragma once

#include "text/tokenizer/bpe.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { SPLITTER_MAX_STAGES = 16 };

// Each stage cuts every piece from the one before at both ends of each match.
typedef struct {
    pcre2_code *pattern; // NULL cuts nothing
    bool prefix_space;   // first gives the piece a leading space, if it has none
} SplitStage;

typedef struct {
    SplitStage stages[SPLITTER_MAX_STAGES];
    int count;
    bool byte_level; // the ByteLevel stage, which must be the last, has been read
} Splitter;

// Reads the "pre_tokenizer" of tokenizer.json. Call splitter_free after a failure too.
bool splitter_read(Splitter *splitter, const json_t *description, Error *error);
// Appends the ids of each word of `text`, which is valid UTF-8.
bool splitter_encode(const Splitter *splitter, const Bpe *bpe, const char *text, size_t size, TokenList *out,
                     Error *error);
void splitter_free(Splitter *splitter);
