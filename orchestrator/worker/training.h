// A worker's answers to the requests of learning. Each request names the role that is to serve it.
#pragma once

#include "orchestrator/rpc/messages.h"
#include "orchestrator/worker/roles.h"

// The answer's payload lies in its body, which the caller frees.
void training_score(Roles *roles, const Message *request, Message *answer);
void training_round(Roles *roles, const Message *request, Message *answer);
void training_update(Roles *roles, const Message *request, Message *answer);
