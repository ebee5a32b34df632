// Tells the user, and the run's folder, what each role runs on.
#pragma once

#include "orchestrator/store/run_folder.h"
#include "orchestrator/worker/worker.h"

// All ranks call it, spares too. Only rank 0's `folder` is used.
void launch_report(World *world, const Worker *worker, RunFolder *folder, int32_t steps_done);
