// What `baton run` does outside mpirun.
#pragma once

// Runs this executable, with main's own `argc` and `argv`, as `ranks` ranks on this host. They see
// BATON_TERMINAL=1 if standard error is a terminal here. Returns the job's exit status, or 128 plus
// the signal that interrupted it. Call it with no other threads or children: it takes over signals,
// and ends every descendant before it returns.
int launcher_run(int ranks, int argc, char **argv);
