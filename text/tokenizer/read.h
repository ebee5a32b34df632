// Fills a zeroed tokenizer from its files, in the way that AutoTokenizer does.
#pragma once

#include "text/tokenizer/parts.h"

// Free the tokenizer after a failure too.
bool read_tokenizer_folder(Tokenizer *tokenizer, const char *folder, Error *error);
bool read_tokenizer_texts(Tokenizer *tokenizer, const char *json, const char *config_json, Error *error);
