// Gives a step's episodes what their advantages and losses need from other models.
#pragma once

#include "orchestrator/controller/run.h"
#include "orchestrator/episodes/collector.h"

// What needs only their tokens: the reference's and the teacher's log-probabilities, and the critic's values.
void score_tokens(Run *run, Episode *const *samples);
// Once rewards are in: the reward model's scores, the totals of failed samples, the teacher's gate, and the
// old log-probabilities of stale tokens. `gate` collects from the same source, on the teacher's role.
void score_batch(Run *run, EpisodeBatch *batch, Collector *gate);
