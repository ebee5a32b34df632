// What becomes of samples whose rewards failed.
#pragma once

#include "orchestrator/episodes/episode_batch.h"

// Call it before the batch is learned from. It warns of rewards that failed, and ends the job if one did so
// for more than env.max_failure_rate of the samples that it applies to.
void failures_check(const EpisodeBatch *batch, int32_t step);
// Only the warnings. `samples` says what they are.
void failures_warn(const EpisodeBatch *batch, int32_t step, const char *samples);
// The samples for which one reward failed.
int32_t failures_count(const EpisodeBatch *batch, int32_t reward);

// Under `env.on_failure: lowest`, gives each the least of 0 and the totals that it is compared with. Call it
// once all scores are in.
void failures_settle(EpisodeBatch *batch);
// The same for samples that are measured and not learned from, which are all compared with each other.
void failures_settle_measured(EpisodeBatch *batch);

// Keeps a sample, with the cause and the traceback of one of its rewards, in the run's folder. Returns the
// end of a message: the row, the cause and where it is kept.
Error failures_keep(const PromptGroup *group, int32_t sample, int32_t reward, int32_t step);
