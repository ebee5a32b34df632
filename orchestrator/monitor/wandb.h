// Hands a run's curves to Weights & Biases, through python/baton/wandb_sink.py.
#pragma once

#include "base/python.h"
#include "orchestrator/monitor/run_view.h"

typedef struct {
    PythonProcess python;
    CurveReader curves;
} Wandb;

// After a failure there is nothing to finish.
bool wandb_open(Wandb *wandb, const RunView *run, const char *folder, const Job *job, bool resumes,
                Error *error);
// Sends what has been logged since the last call. False if Python has ended; the next says why.
bool wandb_catch_up(Wandb *wandb);
// Waits for as long as the upload takes.
bool wandb_finish(Wandb *wandb, Error *error);
