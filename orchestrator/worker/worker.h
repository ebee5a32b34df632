// Serves the controller's requests with a rank's roles, until it is told to quit.
#pragma once

#include "comm/link.h"
#include "orchestrator/worker/roles.h"

void worker_serve(Roles *roles, Link *link);
