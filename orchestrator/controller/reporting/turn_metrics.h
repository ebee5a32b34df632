// What a job with tools adds to its metrics and its samples. For other jobs these do nothing.
#pragma once

#include "orchestrator/episodes/episode_batch.h"

void turn_metrics_add(json_t *metrics, const EpisodeBatch *batch);
void turn_metrics_describe(json_t *sample, const EpisodeBatch *batch, int32_t episode);
