// Turns a conversation into the text that a model was trained on, with the model's own template.
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <stdint.h>

typedef struct ChatTemplate ChatTemplate;

// Reads the template and the special tokens of a Hugging Face folder. `*out` is NULL, and the
// result true, if the folder has no template. A template's syntax errors wait until it is
// rendered, so that its model stays usable with plain prompts.
bool chat_template_load(ChatTemplate **out, const char *folder, Error *error);

// Fixes the moment, in UTC, that `strftime_now` reports. Until then it is SOURCE_DATE_EPOCH or,
// without that, the moment of loading. Call it before the template is shared between threads.
void chat_template_set_time(ChatTemplate *chat, int64_t unix_seconds);

// Appends to `out`, which an error leaves as it was. `tools` may be NULL. `variables` is NULL or an
// object such as {"enable_thinking": false}. Thread-safe.
bool chat_template_render(const ChatTemplate *chat, const json_t *messages, const json_t *tools,
                          bool add_generation_prompt, const json_t *variables, Buffer *out, Error *error);

// NULL is fine.
void chat_template_free(ChatTemplate *chat);
