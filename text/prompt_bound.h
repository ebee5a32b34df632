// An upper bound on a prompt's tokens, at a small part of the cost of building it.
//
// A token has at least one byte. A chat template is rendered once for each shape of conversation, and is
// taken to write each message's text at most once. Whoever relies on the bound should test it on some
// prompts.
#pragma once

#include "text/prompt.h"

enum { PROMPT_UNBOUNDED = INT32_MAX, PROMPT_SHAPES = 256 };

// Set the first two fields and leave the rest zero. It belongs to one thread.
typedef struct {
    const Tokenizer *tokenizer;
    const ChatTemplate *chat_template;
    struct {
        uint64_t shape;
        int64_t tokens; // the most that a prompt of this shape has beside its text
    } seen[PROMPT_SHAPES];
} PromptBounder;

// It makes every check of prompt_build that does not depend on the words of a text. A row that fails one is
// PROMPT_UNBOUNDED, as is any with a completion. Only `tools` may differ between the formats of two calls.
int32_t prompt_bound(PromptBounder *bounder, const json_t *row, const PromptFormat *format);
