// The text of a multi-turn episode. Its tokens only ever grow: what the model sampled is read, but never
// tokenized again, and the chat template supplies just what lies between two turns.
#pragma once

#include "text/dialogue/format.h"
#include "text/prompt.h"

// Tries the template on a small conversation. It refuses one whose calls cannot be read back, or that cannot
// show a tool's reply.
bool dialogue_format_open(DialogueFormat *format, const Tokenizer *tokenizer, const ChatTemplate *chat,
                          const json_t *variables, Error *error);

typedef struct {
    const int32_t *ids; // of the episode, from its prompt on
    size_t start, end;  // of the turn among them, without its end token
    bool is_first;
} SampledTurn;

// The turn's message. See turn_parse.
json_t *dialogue_read_turn(const DialogueFormat *format, const Prompt *prompt, SampledTurn turn,
                           bool *is_malformed);

// Tokens that the model is given.
typedef struct {
    TokenList ids;
    int32_t quoted; // added tokens that outside text spelled, and that are in `ids` as ordinary pieces
} GivenTokens;

// What follows a turn of calls: the replies, and the next generation prompt. `messages` is all that came
// after the prompt, and ends with that turn and its replies. `is_closed` says that the turn has an end token,
// which is `last_token`.
bool dialogue_join(const DialogueFormat *format, const Prompt *prompt, const json_t *messages,
                   int32_t last_token, bool is_closed, GivenTokens *out, Error *error);

// The ids of the prompt with an environment's first observation at the end of its last message.
bool dialogue_observe(const DialogueFormat *format, const Prompt *prompt, const char *observation,
                      GivenTokens *out, Error *error);
// Those messages.
json_t *dialogue_observed_messages(const json_t *messages, const char *observation);

// {"role": "tool", "name": ..., "content": ...}. Both texts are valid UTF-8.
json_t *dialogue_reply(const char *name, const char *content);
