// The tokenizer classes of transformers that take only the vocabulary and the merges from tokenizer.json.
#pragma once

#include "text/tokenizer/fields.h"

typedef struct {
    const char *name;
    // Its normalizer, pre_tokenizer, decoder and the options of its model, in the form of tokenizer.json.
    json_t *(*pipeline)(const json_t *settings);
    struct {
        const char *name, *content;
    } defaults[5];     // its special tokens, unless the files say otherwise
    bool resets_flags; // special tokens lose `lstrip` and the like
    bool sentencepiece;
} TokenizerClass;

// The class that AutoTokenizer takes for a tokenizer_config.json and a config.json, or "" for the plain one.
const char *tokenizer_class_name(const json_t *settings, const json_t *model);
// NULL unless it is one of those here.
const TokenizerClass *tokenizer_class_find(const char *name);
// The Split pattern that replaces that of a large tokenizer.json because of `fix_mistral_regex`, or NULL.
const char *tokenizer_fixed_pattern(const json_t *settings, const json_t *model);
