// An upper bound on a prompt's tokens, which saves tokenizing it: a token has at least one byte, and
// a tokenizer adds at most one space for each.
#pragma once

#include "text/prompt.h"

enum { PROMPT_UNBOUNDED = INT32_MAX };

// PROMPT_UNBOUNDED for a row that prompt_build would refuse before it tokenizes, or that has a completion.
int32_t prompt_bound(const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                     const ChatTemplate *chat_template);
