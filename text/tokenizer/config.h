// A tokenizer's settings, gathered from a model's files as AutoTokenizer gathers them.
#pragma once

#include "base/buffer.h"
#include "text/tokenizer/classes.h"

// A class's default token has the model's "vocab_size", or null.
typedef struct {
    json_t *settings;            // tokenizer_config.json, with what special_tokens_map.json overrules
    const TokenizerClass *class; // NULL where tokenizer.json says everything
    json_t *named;               // special tokens by name, in the order in which new ones are numbered
    json_t *extra;               // a list of those that have no name
    json_t *added;               // added_tokens.json, as added_tokens_decoder would hold it
    char *class_name;            // "" for the plain class
    const char *fixed_pattern;   // see tokenizer_fixed_pattern
} TokenizerConfig;

// Every file is optional. Call tokenizer_config_free after a failure too.
bool tokenizer_config_load(TokenizerConfig *config, const char *folder, Error *error);
// For a tokenizer_config.json with no other file. It takes over `settings`, which may be NULL.
TokenizerConfig tokenizer_config_from(json_t *settings);
void tokenizer_config_free(TokenizerConfig *config);

// `name` is for messages. The caller releases `*out`, after a failure too.
bool tokenizer_file_parse(const char *name, const char *text, size_t size, json_t **out, Error *error);
// The same for a file. A missing one leaves `*out` NULL, in which Jansson finds no key.
bool tokenizer_file_load(const char *folder, const char *name, json_t **out, Error *error);
// Appends a file's bytes, unless it is larger than any tokenizer's.
bool tokenizer_file_read(const char *path, Buffer *out, Error *error);
