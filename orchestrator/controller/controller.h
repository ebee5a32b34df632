// The training loop. It holds no tensors, and knows the world only through its Link.
#pragma once

#include "comm/link.h"
#include "orchestrator/data/outline.h"
#include "orchestrator/planner/survey.h"
#include "orchestrator/store/run_folder.h"

typedef struct {
    const Job *job;
    const Outline *outline;
    const Placement *placement; // to begin with
    const Prompts *train, *eval;
    RunFolder *folder;
    Link *link;
    int32_t ranks;
    const Process *processes;  // [ranks]
    int32_t steps_done;        // by the checkpoint that the workers hold,
    const json_t *saved_state; // and what the controller saved with it, or NULL
    const Survey *surveys;     // [ranks] or NULL, which leaves the planner out
} ControllerSetup;

// Runs the job until it ends or is stopped, and tells every rank to quit.
void controller_run(const ControllerSetup *setup);
