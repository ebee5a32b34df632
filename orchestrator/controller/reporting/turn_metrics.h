// What a job with tools adds to its metrics and its samples. For other jobs these do nothing.
#pragma once

#include "orchestrator/episodes/collection.h"

void turn_metrics_add(json_t *metrics, const Collection *collection);
void turn_metrics_describe(json_t *sample, const Collection *collection, int32_t episode);
