// The parent process of each rank, which sees what a rank cannot report of itself. It names the rank and
// its phase when that is killed, stays paused, or hangs in start-up or shutdown, and it gives the
// supervisor signs of life.
#pragma once

#include "orchestrator/job/job.h"

// Forks, and returns in the child, which is the rank. The parent exits when that does, with its status.
// Call it before there are threads, and before MPI_Init, which can hang too.
void sentinel_start(const Job *job);
void sentinel_end_start_up(void);
// The job's work is done, with this exit status. Whatever goes wrong later is no reason for a relaunch.
void sentinel_begin_shutdown(int status);

// Seconds between two signs of life.
double sentinel_period(const Job *job);
