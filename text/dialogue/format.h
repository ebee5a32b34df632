#pragma once

#include "text/chat.h"
#include "text/dialogue/calls.h"
#include "text/tokenizer.h"

// How a model writes a conversation with tools. It borrows what it points to.
typedef struct {
    const Tokenizer *tokenizer;
    const ChatTemplate *chat;
    const json_t *variables; // for the template; may be NULL
    const CallForm *form;
    int32_t turn_closer; // the token with which the template ends a turn of calls, or -1
    bool shows_tools;    // whether the template tells the model about its tools
    bool needs_call_ids; // in its calls and replies
} DialogueFormat;
