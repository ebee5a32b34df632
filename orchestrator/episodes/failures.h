// What becomes of samples whose rewards failed.
#pragma once

#include "orchestrator/episodes/collection.h"

// Under `env.on_failure: lowest`, gives each the least of 0 and the totals that it is compared with. Call it
// once all scores are in.
void failures_settle(Collection *collection);
// The same for samples that are measured and not learned from, which are all compared with each other.
void failures_settle_measured(Collection *collection);

// Keeps a sample, with the cause and the traceback of one of its rewards, in the run's folder. Returns the
// end of a message: the row, the cause and where it is kept.
Error failures_keep(const PromptGroup *group, int32_t sample, int32_t reward, int32_t step);
