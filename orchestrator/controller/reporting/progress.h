// What a running job shows on the terminal.
#pragma once

#include "orchestrator/episodes/collection.h"

typedef struct {
    int32_t steps;
    bool rewrites_line; // on a terminal; a log gets a line every few seconds
    bool line_is_open;
    double seconds_a_step, seconds_unshown;
} Progress;

Progress progress_create(int32_t steps);
void progress_step(Progress *progress, const json_t *metrics);
void progress_evaluation(Progress *progress, const json_t *metrics);
// Call it before other output.
void progress_end_line(Progress *progress);

// Shows the same few prompts as two evaluations answered them.
void progress_compare(const Collection *before, const Collection *after);
