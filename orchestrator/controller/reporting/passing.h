// Which samples of an evaluation count as right, for pass@k.
#pragma once

#include "envs/scores.h"
#include "orchestrator/spec/job.h"

// `total` is the sample's reward.
bool sample_passes(const Job *job, const Scores *scores, double total);
