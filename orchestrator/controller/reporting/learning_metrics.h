// The metrics that tell how a step's learning went.
#pragma once

#include "orchestrator/controller/learning/learning.h"

void learning_add_metrics(json_t *metrics, const Collection *collection, const UpdateResult *learned);
// The reward model's mean score, if the job has one.
void learning_add_model_score(json_t *metrics, const Collection *collection);
