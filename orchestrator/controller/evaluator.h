// Evaluations on the held-out prompts, between steps.
#pragma once

#include "orchestrator/controller/run.h"
#include "orchestrator/episodes/collector.h"

// It must not move.
typedef struct {
    Run *run;
    Collector collector;
    EpisodeBatch first, last; // the one before training, and the newest since
} Evaluator;

void evaluator_open(Evaluator *evaluator, Run *run);
void evaluator_close(Evaluator *evaluator);

// Logs and shows the figures, and adds them to `step_metrics`, unless that is NULL. It does nothing in a job
// with no such prompts.
void evaluator_run(Evaluator *evaluator, json_t *step_metrics);
// Shows a few prompts as they were answered before training and after it.
void evaluator_show_samples(const Evaluator *evaluator);
