// What a running job shows on the terminal.
#pragma once

#include "orchestrator/episodes/episode_batch.h"

typedef struct {
    int32_t steps;
    bool rewrites_line; // on a terminal; a log gets a line every few seconds
    double seconds_a_step, seconds_unshown;
} Progress;

Progress progress_create(int32_t steps);
void progress_step(Progress *progress, const json_t *metrics);
void progress_evaluation(const json_t *metrics);

// Shows the same few prompts as two evaluations answered them.
void progress_compare(const EpisodeBatch *before, const EpisodeBatch *after);
