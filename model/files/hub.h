// Models on the Hugging Face hub, kept in the cache that huggingface_hub keeps. Any number of
// processes may fetch the same model at once.
#pragma once

#include "base/fail.h"

typedef struct {
    char *name, *revision; // "owner/model", "main"
    char *commit;          // what the revision stands for
    char *snapshot;        // the folder where that commit's files appear
    bool offline;          // by choice or by necessity, only the cache is used
    char *endpoint, *token, *folder, *locks;
    double timeout;
} HubModel;

typedef enum { HUB_REQUIRED, HUB_OPTIONAL } HubNeed;

// Whether the text reads owner/model or owner/model@revision.
bool hub_is_name(const char *text);

// Finds the revision's commit by way of `first_file`, and fetches that. A failure leaves nothing to close.
bool hub_open(HubModel *model, const char *name, const char *first_file, Error *error);
void hub_close(HubModel *model);

// Makes the file appear in the snapshot. An optional one that the model lacks is no error.
bool hub_fetch(const HubModel *model, const char *file, HubNeed need, Error *error);

// Makes this snapshot the one that the revision means offline. Call it once the snapshot is of use.
bool hub_record_revision(const HubModel *model, Error *error);
