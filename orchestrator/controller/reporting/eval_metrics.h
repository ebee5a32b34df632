// What an evaluation says beyond its mean: pass@k, and each source of prompts by itself.
#pragma once

#include "orchestrator/episodes/episode_batch.h"

enum { EVAL_MAX_SOURCES = 256 };

// Of each prompt. Greedy ones would be copies of one, unless environments tell them apart.
int32_t eval_samples(const Job *job);

// Adds "pass@K" for K = 1, 2, 4... and the size of a group; for greedy samples, only for 1. For prompts from
// files it adds those again, with "prompts" and "reward/mean", under "sources/NAME/". Sources past the limit
// count in the totals alone.
void eval_metrics_add(json_t *metrics, const EpisodeBatch *batch);

// The chance that k of a prompt's samples, drawn without replacement, hold one that passed.
double pass_at_k(int32_t samples, int32_t passed, int32_t k);
