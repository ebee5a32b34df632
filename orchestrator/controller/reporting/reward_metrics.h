// Sums up how each reward fared in a batch, and how the environment workers stand.
#pragma once

#include "orchestrator/episodes/episode_batch.h"
#include "orchestrator/rpc/workers.h"

// Each reward's mean and failures, and the means of whatever numbers it gave beside.
void reward_metrics_add(json_t *metrics, const EpisodeBatch *batch);
// What has happened in the pools since the last call.
void reward_metrics_add_pools(json_t *metrics, Workers *workers);
