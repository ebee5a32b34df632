// The command line and the environment of Open MPI's launcher.
#pragma once

#include "orchestrator/spec/hosts.h"

typedef struct {
    int32_t ranks;
    HostList hosts;   // ranks fill their slots in order, but this host's first; none is this host alone
    char **arguments; // for this program, after its name; NULL ends them
} Launch;

// Replaces this process with mpirun. Open MPI keeps its files and shared memory in `scratch`, unless that
// is NULL. Ranks see BATON_TERMINAL=1 if standard error is a terminal here.
__attribute__((noreturn)) void mpirun_become(const Launch *launch, const char *scratch);

// There, mpirun and its daemons take no SIGTERM, and SIGINT ends them.
bool mpirun_is_under_slurm(void);
// On other hosts mpirun then starts its daemon through this program, with this option before the command.
#define MPIRUN_DAEMON_OPTION "--mpi-daemon"
__attribute__((noreturn)) void mpirun_become_daemon(char **command);
