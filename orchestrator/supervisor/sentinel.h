// The parent process of each rank, which sees what a rank cannot report of itself. It names the rank and
// its phase when that is killed, stays paused, or hangs in start-up or shutdown, and it gives the
// supervisor heartbeats. It turns a scheduler's SIGTERM into a request to save and stop.
#pragma once

#include "orchestrator/spec/job.h"

// Forks, and returns in the child, which is the rank. The parent exits when that does, with its status.
// Call it before there are threads, and before MPI_Init, which can hang too.
void sentinel_start(const Job *job);
// For work that grows with the model: `startup_timeout` counts from here.
void sentinel_note_progress(void);
// By now the job's `output` is the rank's hold on the run's folder, where both then note a failure.
void sentinel_end_start_up(void);
// The job's work is done, with this exit status. Whatever goes wrong later is no reason for a relaunch.
void sentinel_begin_shutdown(int status);

// Seconds between two heartbeats.
double sentinel_period(const Job *job);
