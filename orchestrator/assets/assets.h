// A model with all that belongs to it: weights, tokenizer, chat template and end tokens.
#pragma once

#include "model/files/source.h"
#include "orchestrator/spec/placement.h"
#include "text/chat.h"
#include "text/prompt.h"

// July 26, 2024. Some templates write the date, and a job must give the same weights on any day.
enum { ASSETS_TEMPLATE_TIME = 1721952000 };

typedef struct Assets Assets;
struct Assets {
    ModelSource source;
    Tokenizer *tokenizer;
    bool has_builtin_tokenizer;
    ChatTemplate *chat; // may be NULL

    // Of the roles that have a model of their own. Only a classifier has its tokenizer and template here.
    Assets *of_role[ROLE_COUNT];
};

// `alphabet` is for the built-in tokenizer, and may be NULL. Close the assets after a failure too.
bool assets_open(Assets *assets, JobModel model, bool random_weights, const char *alphabet, Error *error);
void assets_close(Assets *assets);

// After assets_open: the policy's adapters, what the job's rewards need of its tokenizer, and the models of
// the job's other roles. With `random_weights` it reads no weights.
bool assets_open_roles(Assets *assets, const Job *job, bool random_weights, Error *error);
// The job's own model, unless the role has another.
const ModelSource *assets_source(const Assets *assets, Role role);
RoleConfigs assets_configs(const Assets *assets);

// Refuses ids that the model has no embedding for.
bool assets_check_ids(const Assets *assets, const TokenList *ids, Error *error);
// Refuses a model whose shape a kind of device cannot run.
bool assets_check_device(const Assets *assets, Role role, DeviceKind kind, Error *error);
