// In sft the data's completions stand in for samples.
#pragma once

#include "orchestrator/episodes/episode_batch.h"
#include "orchestrator/rpc/workers.h"

// Whether nothing is sampled for this source. Held-out prompts are, if there are rewards to score them.
bool sft_applies(const Prompts *source);
// Finishes a new group with its row's completion, as if weights of this version had written it.
void sft_fill(PromptGroup *group, int32_t version);

// The trainer's mean loss on the tokens of the rows' own completions; NaN if the rows have none.
double sft_loss(const EpisodeBatch *batch, Workers *workers);
