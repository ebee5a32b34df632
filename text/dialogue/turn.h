// Reads what a model wrote in one turn as a chat message.
#pragma once

#include "text/dialogue/calls.h"

#define THINK_OPENER "<think>"
#define THINK_CLOSER "</think>"
// Mistral's, which count only at the start of a turn.
#define THINK_BRACKET_OPENER "[THINK]"
#define THINK_BRACKET_CLOSER "[/THINK]"

typedef struct {
    const CallForm *form;
    const json_t *tools; // their schemas, or NULL
    bool in_reasoning;   // the text before the turn left it open
} TurnContext;

// Gives {"role": "assistant", "content": ...}, with "reasoning_content" and "tool_calls" where the turn has
// them, in the form of transformers; Harmony's reasoning is "thinking". If any call is malformed, the whole
// turn is content. `text` is valid UTF-8 that ends at its first NUL.
json_t *turn_parse(const char *text, TurnContext context, bool *is_malformed);
