// The metrics that tell how a step's learning went.
#pragma once

#include "orchestrator/controller/learning/training.h"

void learning_add_metrics(json_t *metrics, const EpisodeBatch *batch, const UpdateResult *learned);
// The reward model's mean score, if the job has one.
void learning_add_model_score(json_t *metrics, const EpisodeBatch *batch);
