// A thread of every rank that covers what the controller's watchdog cannot. It bounds start-up and
// shutdown, and shows the supervisor that the process is alive, so that a pause is found even in a job of
// one rank.
#pragma once

#include "orchestrator/job/job.h"

// Call it before MPI_Init, which can hang too. It starts the clock of `startup_timeout`.
void sentinel_start(const Job *job);
void sentinel_end_start_up(void);
// The job's work is done, with this exit status. Whatever goes wrong later is no reason for a relaunch.
void sentinel_begin_shutdown(int status);

// Seconds between two signs of life.
double sentinel_period(const Job *job);
