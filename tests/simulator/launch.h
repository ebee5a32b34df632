// One launch of a simulated job: the real controller, run folder and checkpoint checkpoint store, in a child
// process.
#pragma once

#include "tests/simulator/dice.h"
#include "tests/simulator/ledger.h"

typedef struct {
    const char *folder; // takes the run, as "run", and the launch's messages, as "log"
    Dice job;           // decides what is trained,
    Dice launch;        // and this the ranks, the layout, the delays and the faults
    bool is_calm;       // one rank, and no faults or commands
    bool may_end_early;
    Ledger *ledger; // in shared memory
} Launch;

// Returns the child's exit status, or -1 if it was ended by a signal.
int launch_run(Launch launch);
// The job that its dice give. The caller frees it.
Job launch_job(Launch *launch);
