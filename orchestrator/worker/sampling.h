// The rollout role's service: it samples, and takes further requests between batches.
#pragma once

#include "orchestrator/worker/inbox.h"
#include "orchestrator/worker/worker.h"

// Takes over the request's episodes. It returns once no episode is left, parked ones included, or after a
// MESSAGE_RECALL.
void sampling_serve(Worker *worker, Inbox *inbox, Message *request);
