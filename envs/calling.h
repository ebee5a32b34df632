// Turns what an episode does with its tools into calls, and their replies into text for the model.
#pragma once

#include "envs/catalog.h"
#include "envs/pool/call_batch.h"

// An episode, as its tools know it.
typedef struct {
    const Catalog *catalog;
    int64_t episode, group; // each unique among those under way
    const json_t *row;      // NULL for a task
} Caller;

// These two are only for a catalog with environments.
void calling_open(Buffer *batch, const Caller *caller);
void calling_close(Buffer *batch, const Caller *caller);
// `call` is {"name": text, "arguments": object}.
void calling_tool(Buffer *batch, const Caller *caller, const json_t *call);

// {"content": text, "failed": bool}, for the caller to release. The content is null if an opening had none.
json_t *calling_result(const json_t *reply);
