// Hands a run's curves to Weights & Biases, through python/baton/wandb_sink.py.
#pragma once

#include "orchestrator/monitor/run_view.h"
#include "orchestrator/spec/job.h"

// Returns once the descriptor `ending` can be read and the upload is done, however long that takes.
bool wandb_follow(const RunView *run, const Job *job, bool resumes, int ending, Error *error);
