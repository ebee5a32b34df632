// Sums up how each reward fared in a batch, and how the environment workers stand.
#pragma once

#include "orchestrator/controller/reporting/progress.h"
#include "orchestrator/episodes/collection.h"
#include "orchestrator/rpc/workers.h"

// Call it before the batch is learned from. It warns of rewards that failed, and ends the job if one did so
// for more than env.max_failure_rate of the samples that it applies to.
void reward_report_check(const Collection *collection, Progress *progress, int32_t step);
// Only the warnings. `samples` says what they are.
void reward_report_warn(const Collection *collection, Progress *progress, int32_t step, const char *samples);

// Each reward's mean and failures, and the means of whatever numbers it gave beside.
void reward_report_add_metrics(json_t *metrics, const Collection *collection);
// What has happened in the pools since the last call.
void reward_report_add_pools(json_t *metrics, Workers *workers);
