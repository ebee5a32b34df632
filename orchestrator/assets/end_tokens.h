// The ids that end a model's samples. Its generation config may lack some, as after SFT of a base model.
#pragma once

#include "model/files/source.h"
#include "text/chat.h"
#include "text/tokenizer.h"

// Adds an id, unless the model has it already or cannot sample it. -1 is fine.
void end_tokens_add(ModelSource *source, int32_t id);
// Adds the tokenizer's EOS and the template's end of turn, as TRL does, and what ends a call in Harmony.
// `chat` may be NULL.
void end_tokens_add_from_text(ModelSource *source, const Tokenizer *tokenizer, const ChatTemplate *chat);
// Makes the export in `folder` stop on all of them. A config that has them all stays as it is.
bool end_tokens_save(const ModelSource *source, const char *folder, Error *error);
