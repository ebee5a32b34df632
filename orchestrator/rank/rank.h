// The life of one MPI rank: checks the input with the others, takes its roles, and serves them.
#pragma once

#include "orchestrator/spec/job.h"

// Returns the exit status, which is the same on all ranks.
int rank_run(const char *job_path, char *const *overrides, int override_count);
