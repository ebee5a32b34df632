// A reward model reads each sample as text, through its own chat template and tokenizer.
#pragma once

#include "orchestrator/episodes/episode_batch.h"
#include "orchestrator/rpc/workers.h"

// Adds its weighted score to each episode's reward, if the job has such a model.
void reward_model_score(EpisodeBatch *batch, Workers *workers);
