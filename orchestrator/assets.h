// A model with all that belongs to it: weights, tokenizer, chat template and end tokens.
#pragma once

#include "model/files/source.h"
#include "orchestrator/job/job.h"
#include "text/chat.h"
#include "text/prompt.h"

typedef struct {
    ModelSource source;
    Tokenizer *tokenizer;
    bool has_builtin_tokenizer;
    ChatTemplate *chat; // may be NULL
} Assets;

// `alphabet` is for the built-in tokenizer, and may be NULL. Close the assets after a failure too.
bool assets_open(Assets *assets, JobModel model, bool random_weights, const char *alphabet, Error *error);
void assets_close(Assets *assets);

// Refuses ids that the model has no embedding for.
bool assets_check_ids(const Assets *assets, const TokenList *ids, Error *error);
// Refuses a model whose shape a kind of device cannot run.
bool assets_check_device(const Assets *assets, DeviceKind kind, Error *error);
