// gpt-oss's Harmony format. A turn is a series of messages, each a header and a body:
//   <|channel|>analysis<|message|>...<|end|><|start|>assistant<|channel|>final<|message|>...<|return|>
// A message with a recipient in its header, `to=functions.NAME`, is a call, and ends with <|call|>.
#pragma once

#include "text/tokenizer.h"

#define HARMONY_CHANNEL "<|channel|>"

typedef struct {
    const char *body, *end;
    const char *recipient; // NULL unless it is a call
    size_t recipient_size;
    bool is_answer; // on the channel `final`
} HarmonyMessage;

// Reads one message of a turn that lacks its end token, and moves `*at` over it. `in_reasoning` says what a
// text with no header is, as where the prompt has begun the message. A header that is cut off has no body.
HarmonyMessage harmony_read(const char **at, const char *end, bool in_reasoning);
// Whether a prompt ends within the body of a message that is not the answer.
bool harmony_opens_reasoning(const char *prompt, const char *end);

// The id of <|call|>, or -1 if the tokenizer is not Harmony's.
int32_t harmony_call_token(const Tokenizer *tokenizer);
// Keeps the tokens that tell the channels apart in a text that is decoded without special tokens.
void harmony_keep_tags(Tokenizer *tokenizer);
