// A conversation as a prompt: what `apply_chat_template` of transformers does around the template itself.
#pragma once

#include "text/chat.h"
#include "text/tokenizer.h"

// `variables` are the keyword arguments of `apply_chat_template`, or NULL. This refuses those that would
// have no effect here.
bool conversation_check_variables(const json_t *variables, Error *error);

// The key of the last message that `continue_final_message` has the model go on with, or NULL.
const char *conversation_continued_key(const json_t *variables);

// Appends the text that the model goes on from: it ends with the generation prompt, or within the last
// message.
bool conversation_render_prompt(const ChatTemplate *chat, const json_t *messages, const json_t *tools,
                                const json_t *variables, Buffer *out, Error *error);

// Whether the prompt's last message is the start of the model's reply.
bool conversation_has_prefill(const json_t *messages, const json_t *variables);
// A new list of the prompt's messages and the replies, the first of which completes any prefill.
json_t *conversation_with_replies(const json_t *messages, const json_t *replies, const json_t *variables);

// The added token that a rendering ends with, but for white space, or -1.
int32_t conversation_closing_token(const Tokenizer *tokenizer, const char *text);
// The added token with which the template ends the model's answer, or -1. An ordinary word is none.
// `chat` may be NULL.
int32_t conversation_turn_end(const ChatTemplate *chat, const Tokenizer *tokenizer, bool with_tools);
// Phi's template ends every turn with <|end|>, and only a finished conversation with the EOS after that.
// This is the first of the two, or -1.
int32_t conversation_early_turn_end(const ChatTemplate *chat, const Tokenizer *tokenizer);

// A list of one tool, CONVERSATION_TRIAL_TOOL(text), to try templates with.
json_t *conversation_trial_tools(void);
#define CONVERSATION_TRIAL_TOOL "baton_probe"
