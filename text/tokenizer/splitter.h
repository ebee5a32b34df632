// The pre-tokenizer: cuts text into the words within which bytes may merge.
#pragma once

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { SPLITTER_MAX_STAGES = 16 };

// Each stage cuts every piece from the one before at both ends of each match.
typedef struct {
    pcre2_code *pattern; // NULL cuts nothing
    bool prefix_space;   // first gives the piece a leading space, if it has none
    bool drops_gaps;     // between the matches
} SplitStage;

typedef struct {
    SplitStage stages[SPLITTER_MAX_STAGES];
    int count;
    bool byte_level;                     // the ByteLevel stage, which must be the last, has been read
    bool metaspace;                      // before all stages, spaces become SPACE_MARKs
    bool marks_start, marks_after_added; // and a piece that starts with none gets one, in these places
} Splitter;

// Reads the "pre_tokenizer" of tokenizer.json. Call splitter_free after a failure too.
bool splitter_read(Splitter *splitter, const json_t *description, Error *error);
// Appends the ids of each word of `text`, which is valid UTF-8.
bool splitter_encode(const Splitter *splitter, const Bpe *bpe, Follows follows, const char *text, size_t size,
                     TokenList *out, Error *error);
// Whether it may put a space before a piece.
bool splitter_adds_spaces(const Splitter *splitter);
void splitter_free(Splitter *splitter);
