// BPE, byte-level or SentencePiece's, read from a model's files, with the ids that transformers gives.
// Threads may share a loaded tokenizer.
#pragma once

#include "base/buffer.h"
#include "text/tokenizer/token_list.h"

typedef struct Tokenizer Tokenizer;

// Each gives NULL on failure, and names any part of the format that it does not know.
// Reads tokenizer.json, or else vocab.json and merges.txt, and the files that configure them.
Tokenizer *tokenizer_load(const char *folder, Error *error);
// Takes the texts of tokenizer.json and of tokenizer_config.json, which may be NULL.
Tokenizer *tokenizer_parse(const char *json, const char *config_json, Error *error);
// For models with random weights: one token for each byte of `alphabet`, in order (NULL: all 256),
// then the end token <|endoftext|>. Encoding a byte outside the alphabet is an error.
Tokenizer *tokenizer_builtin(const char *alphabet, Error *error);
// Writes that tokenizer's tokenizer.json and tokenizer_config.json into `folder`, which must exist.
bool tokenizer_builtin_save(const char *alphabet, const char *folder, Error *error);
// The added token of this text, if there is one, is special no more. Call it before the tokenizer is shared.
void tokenizer_make_ordinary(Tokenizer *tokenizer, const char *text);
void tokenizer_free(Tokenizer *tokenizer);
// Whether the folder has a vocabulary for tokenizer_load.
bool tokenizer_is_in(const char *folder);

// Appends the ids of UTF-8 text to `out`, or nothing on failure. `add_special_tokens` adds what the
// tokenizer puts around a text, such as BOS.
bool tokenizer_encode(const Tokenizer *tokenizer, const char *text, size_t size, bool add_special_tokens,
                      TokenList *out, Error *error);
// The same for a text that goes on from others, and so does not start as a whole one does. `previous` is the
// added token before it, or -1 after ordinary text.
bool tokenizer_encode_after(const Tokenizer *tokenizer, int32_t previous, const char *text, size_t size,
                            TokenList *out, Error *error);
// Appends valid UTF-8, with U+FFFD for each broken sequence. Ids that the tokenizer lacks give nothing.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, bool skip_special,
                      Buffer *out);
// The same with the special tokens, for ids that go on from others: a space at the start stays.
void tokenizer_decode_after(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Buffer *out);
// One token's bytes, which may be part of a character. An id that the tokenizer lacks has none.
const char *tokenizer_bytes(const Tokenizer *tokenizer, int32_t id, size_t *size);

bool tokenizer_is_added(const Tokenizer *tokenizer, int32_t id);
bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id);
// The added token of this text, or -1.
int32_t tokenizer_find_added(const Tokenizer *tokenizer, const char *text);
// The longest added token that the text starts or ends with, or -1. The rest may lie outside an alphabet.
int32_t tokenizer_added_at_start(const Tokenizer *tokenizer, const char *text, size_t size);
int32_t tokenizer_added_at_end(const Tokenizer *tokenizer, const char *text, size_t size);
// How many ids are left without those at the end that are only white space.
size_t tokenizer_count_before_spaces(const Tokenizer *tokenizer, const int32_t *ids, size_t count);

// False if it has an alphabet, which a text may fall outside.
bool tokenizer_takes_any_text(const Tokenizer *tokenizer);
// Whether it may put a space before a piece of a text.
bool tokenizer_adds_spaces(const Tokenizer *tokenizer);
// The largest id plus one.
int32_t tokenizer_size(const Tokenizer *tokenizer);
// The id of its eos_token, or -1.
int32_t tokenizer_eos(const Tokenizer *tokenizer);
