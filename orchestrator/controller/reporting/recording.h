// What the controller writes and shows of a step, and the evaluations between steps.
#pragma once

#include "orchestrator/controller/reporting/metrics.h"
#include "orchestrator/controller/state.h"

// For the step that is just done. It evaluates if that is due, and ends a job that has diverged.
void recording_step(Controller *controller, const StepResult *result);
// Adds its figures to `step_metrics`, unless that is NULL.
void recording_evaluate(Controller *controller, json_t *step_metrics);
