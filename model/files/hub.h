// Models on the Hugging Face hub, kept in the cache that huggingface_hub keeps. Any number of
// processes may fetch the same model at once.
#pragma once

#include "base/fail.h"
#include "model/files/hub_settings.h"

typedef struct {
    char *name, *revision; // "owner/model", "main"
    char *commit;          // what the revision stands for
    char *snapshot;        // the folder where that commit's files appear
    char *folder, *locks;  // in the cache
    HubSettings settings;  // `offline` is also set when the hub fails
    bool may_fall_back;    // the cache has this commit, and the hub has not answered yet
} HubModel;

typedef enum { HUB_REQUIRED, HUB_OPTIONAL } HubNeed;

enum { HUB_COMMIT_DIGITS = 40 };

bool hub_is_commit(const char *text);
// Whether the text reads owner/model or owner/model@revision.
bool hub_is_name(const char *text);

// Finds the revision's commit by asking for `first_file`, which the model may lack. A commit that is in the
// cache costs no request. A failure leaves nothing to close.
bool hub_open(HubModel *model, const char *name, const char *first_file, Error *error);
void hub_close(HubModel *model);

// Makes the file appear in the snapshot. An optional one that the model lacks is no error.
bool hub_fetch(HubModel *model, const char *file, HubNeed need, Error *error);

// Makes this snapshot the one that the revision means offline. Call it once the snapshot is of use.
bool hub_record_revision(const HubModel *model, Error *error);
