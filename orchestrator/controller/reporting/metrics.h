// Turns what happened in a step into the flat objects of the run's files. The caller owns each result.
#pragma once

#include "orchestrator/controller/learning/learning.h"

typedef struct {
    double step, rollout, reference, train, sync;
} StepTimes;

typedef struct {
    int32_t step;
    const Placement *placement;
    Collection collection;
    UpdateResult learned;
    Message published; // the answer to MESSAGE_PUBLISH
    StepTimes times;
} StepResult;

json_t *metrics_of_step(const StepResult *result);
// Every name but `step` begins with "eval/".
json_t *metrics_of_evaluation(const Collection *collection, int32_t step, double seconds);
json_t *metrics_of_sample(const Collection *collection, int32_t episode, int32_t step);

// NaN if it is absent, or was not finite.
double metric_value(const json_t *metrics, const char *name);
