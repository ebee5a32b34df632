// The thread that drives a rank's device. A spare has it too, asleep until it is given a role.
#pragma once

#include "comm/link.h"
#include "orchestrator/worker/rank_state.h"
#include "orchestrator/worker/writer.h"

// Serves the controller's requests until it is told to quit, and returns the exit status that it was given.
int worker_serve(RankState *rank_state, Writer *writer, Link *link);
