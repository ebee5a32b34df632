// The tokenizer of models with random weights. It exists as the text of its two files, so that a
// run and its exported model read the same thing.
#pragma once

#include "base/fail.h"

extern const char BUILTIN_TOKENIZER_CONFIG[];
// The text of tokenizer.json, or NULL.
char *builtin_tokenizer_json(const char *alphabet, Error *error);
