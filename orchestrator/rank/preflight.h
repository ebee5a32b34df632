// What a job must pass before any device is opened. `baton run` and `baton plan` go through this one list,
// so that a plan refuses what a run would, in the same words.
#pragma once

#include "orchestrator/planner/assumptions.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/worker/environments.h"

typedef struct {
    Job *job;
    // These begin as zeros and are filled in. The caller releases them, after a failure too.
    RunFolder *folder; // claimed on rank 0
    Assets *assets;
    Placement *placement;  // as the job's settings give it
    Prompts *train, *eval; // on rank 0
    JobSizes *sizes;

    // A run has the first two, and a plan the third.
    World *world;
    Environments *environments;
    Assumptions *plan;
} Preflight;

// In a run all ranks call it, and all fail if one does.
bool preflight_check(const Preflight *preflight, Error *error);
