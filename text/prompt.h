// Turns a row of a data set into the text and the ids that the model sees.
#pragma once

#include "text/chat.h"
#include "text/tokenizer.h"

#include <jansson.h>

typedef struct {
    const char *prompt_key;           // holds text or a list of messages
    const char *answer_key;           // may be NULL
    const char *system;               // may be NULL; implies `chat`, and yields to the row's own
    const char *template;             // may be NULL; text with {column} fields, in place of the prompt text
    bool chat;                        // wrap a text prompt as a user message
    const json_t *template_variables; // may be NULL; for the chat template, such as enable_thinking
} PromptFormat;

typedef struct {
    char *text; // as rendered
    TokenList ids;
    char *answer; // NULL without answer_key; a value that is not text is given as JSON
} Prompt;

// `chat_template` may be NULL. On failure `out` is empty, and the caller adds the row's place to the error.
bool prompt_build(Prompt *out, const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                  const ChatTemplate *chat_template, Error *error);
void prompt_free(Prompt *prompt);
