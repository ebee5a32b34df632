// Turns a row of a data set into the text and the ids that the model sees.
#pragma once

#include "text/chat.h"
#include "text/tokenizer.h"

#include <jansson.h>

// The column of a row's own variables for the chat template. Only rows with a completion may have them.
#define PROMPT_VARIABLES_KEY "chat_template_kwargs"

typedef struct {
    const char *prompt_key;           // holds text or a list of messages
    const char *answer_key;           // may be NULL; rows that lack "answer" may have verl's key
    const char *system;               // may be NULL; implies `chat`, and yields to the row's own
    const char *template;             // may be NULL; text with {column} fields, in place of the prompt text
    bool chat;                        // wrap a text prompt as a user message
    const json_t *template_variables; // may be NULL; for the chat template, such as enable_thinking
    const json_t *tools;              // may be NULL; a list of schemas in place of the row's; implies `chat`
    const char *completion_key;       // may be NULL; holds the text or the messages to learn
    const char *source;               // may be NULL; the source of a row that has no `data_source`
    bool answer_is_optional;
    bool may_be_empty; // a row may lack its prompt, which something else supplies or nothing needs
} PromptFormat;

// It holds a reference to each JSON value. Those may be shared, so copy one to change it.
typedef struct {
    char *text; // as rendered
    TokenList ids;
    char *answer;      // NULL if there is none; a value that is not text is given as JSON
    json_t *row;       // NULL for a task
    json_t *messages;  // as the chat template saw them; NULL for a plain text prompt
    json_t *tools;     // as the chat template saw them, or NULL
    json_t *variables; // the same
    char *source;      // the row's `data_source`, or else the format's source, or else ""
    // Empty without completion_key. Otherwise it ends with an end token, and the white space that a template
    // writes after it. Prompt and completion are tokenized as one text: from where that differs from the
    // prompt alone, its tokens are here, and neither in `ids` nor in `text`.
    TokenList completion_ids;
} Prompt;

// `chat_template` may be NULL. On failure `out` is empty, and the caller adds the row's place to the error.
bool prompt_build(Prompt *out, const json_t *row, const PromptFormat *format, const Tokenizer *tokenizer,
                  const ChatTemplate *chat_template, Error *error);
// The part of prompt_build that needs no model. It gives no ids, and no text where there are messages.
bool prompt_gather(Prompt *out, const json_t *row, const PromptFormat *format, Error *error);
void prompt_free(Prompt *prompt);
