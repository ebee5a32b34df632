// The training loop. It holds no tensors, and knows the world only through its Link.
#pragma once

#include "comm/link.h"
#include "orchestrator/outline.h"
#include "orchestrator/run_folder.h"

typedef struct {
    const Job *job;
    const Outline *outline;
    const Placement *placement;
    const Prompts *train, *eval;
    RunFolder *folder;
    Link *link;
    int32_t ranks;
    int32_t steps_done; // by the checkpoint that the workers hold
} ControllerSetup;

// Runs the job to its end, and tells every rank to quit.
void controller_run(const ControllerSetup *setup);
