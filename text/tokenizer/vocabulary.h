// Gives each id its token: first the model's, then those that the files add.
#pragma once

#include "text/tokenizer/config.h"
#include "text/tokenizer/parts.h"

// Fills `tokens`, `bytes`, `added`, `bos` and `eos`. `file` is tokenizer.json. The normaliser and the
// decoder must be read already.
bool vocabulary_read(Tokenizer *tokenizer, const json_t *file, const TokenizerConfig *config, Error *error);
