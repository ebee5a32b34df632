// The monitor's work. Each sink has a thread, so none holds up another, and one that fails ends with a
// warning.
#pragma once

#include "orchestrator/spec/job.h"
#include "orchestrator/store/held_folder.h"

// Follows the run until the descriptor `ending` can be read, and returns when every sink has the last step.
void sinks_run(const Job *job, const HeldFolder *folder, int32_t steps_done, int ending);
