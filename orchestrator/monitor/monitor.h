// The process beside rank 0 that serves the page and feeds the sinks. It follows the run's logs, and training
// never waits for it, so it may be slow, hang or crash.
#pragma once

#include "base/spawner.h"
#include "orchestrator/spec/job.h"

// All zeros is one that was never prepared.
typedef struct {
    const Job *job;
    Spawner *spawner;
    Child child;
} Monitor;

// A rank does not know its number while it may still fork, so each calls this, before MPI_Init.
void monitor_prepare(Monitor *monitor, const Job *job);
// On rank 0, once the logs have been cut back to `steps_done`. A failure is a warning.
void monitor_start(Monitor *monitor, int32_t steps_done);
// Gives the sinks some time for the last steps: less if a later launch will go on with them. It may be called
// again.
void monitor_stop(Monitor *monitor, bool is_job_done);
