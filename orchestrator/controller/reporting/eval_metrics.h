// What an evaluation says beyond its mean: pass@k, and each source of prompts by itself.
#pragma once

#include "orchestrator/controller/collecting/collection.h"

enum { EVAL_MAX_SOURCES = 256 };

// Adds "pass@K" for K = 1, 2, 4... and the size of a group. For prompts from files it adds those again, with
// "prompts" and "reward/mean", under "sources/NAME/". Sources past the limit count in the totals alone.
void eval_metrics_add(json_t *metrics, const Collection *collection);

// The chance that k of a prompt's samples, drawn without replacement, hold one that passed.
double pass_at_k(int32_t samples, int32_t passed, int32_t k);
