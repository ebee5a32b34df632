// The training loop. It holds no tensors, and knows the world only through its Link.
#pragma once

#include "orchestrator/controller/run.h"

// Runs the job until it ends or is stopped, and tells every rank to quit.
void controller_run(const ControllerSetup *setup);
