// Reads what a model wrote in one turn as a chat message.
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { CALL_MAX_DEPTH = 16 }; // of the lists and objects in a call

typedef enum {
    CALLS_TAGGED, // <tool_call>{"name": ..., "arguments": {...}}</tool_call>, any number of times
    CALLS_BARE,   // also {"name": ..., "parameters": {...}} as the whole turn, as Llama 3 writes it
} CallSyntax;

// Gives {"role": "assistant", "content": ...}, with "reasoning_content" and "tool_calls" where the turn has
// them, in the form of transformers. If any call is malformed, the whole turn is content. `text` is valid
// UTF-8 that ends at its first NUL.
json_t *calls_parse(const char *text, CallSyntax syntax, bool *is_malformed);

// {"type": "function", "function": {"name": ..., "arguments": ...}}, which takes over `arguments`.
json_t *call_create(const char *name, json_t *arguments);
const char *call_name(const json_t *call);
json_t *call_arguments(const json_t *call);
