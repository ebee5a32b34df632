// One run of mpirun, which leaves nothing behind.
#pragma once

#include "orchestrator/supervisor/mpirun.h"

#include <sys/types.h>

enum {
    EXIT_FUTILE = 70,      // to a supervisor, a failure that another launch would repeat
    EXIT_SIGNAL_BASE = 128 // as in a shell, a status above this stands for a signal
};

// Returns the job's exit status, or 128 plus the signal that ended it. SIGINT and SIGTERM end it at once,
// and SIGUSR1 goes on to the ranks. Call it with no other threads or children: it takes over signals, and
// ends every descendant.
int launcher_run(const Launch *launch);

// The same in a child, whose standard output is `output`, and which exits with that status. It ends the
// job and cleans up when this process dies, by whatever signal.
pid_t launcher_start(const Launch *launch, int output);
bool launcher_has_ended(pid_t launcher);
// Waits for that child and returns its status. If it was killed, this cleans up in its place, which ends
// all other children of this process.
int launcher_finish(pid_t launcher);
