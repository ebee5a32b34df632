// Turns what happened in a step into the flat objects of the run's files. The caller owns each result.
#pragma once

#include "orchestrator/controller/learning/training.h"

typedef struct {
    double step, rollout, reference, train, sync;
} StepTimes;

typedef struct {
    int32_t step;
    const Placement *placement;
    EpisodeBatch batch;
    UpdateResult learned;
    SyncReply synced;
    StepTimes times;
} StepResult;

json_t *metrics_of_step(const StepResult *result);
// Every name but `step` begins with "eval/".
json_t *metrics_of_evaluation(const EpisodeBatch *batch, int32_t step, double seconds);
json_t *metrics_of_sample(const EpisodeBatch *batch, int32_t episode, int32_t step);
