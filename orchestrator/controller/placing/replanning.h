// The planner within a run: it learns from each step, moves the job where that pays, and finds the
// placement for a rescale. Its decisions go to decisions.jsonl.
#pragma once

#include "orchestrator/controller/placing/moving.h"
#include "orchestrator/controller/reporting/metrics.h"
#include "orchestrator/planner/advisor.h"

// It does nothing in a job of one rank.
void replanning_open(Placing *placing);
void replanning_close(Placing *placing);

void replanning_observe(Placing *placing, const StepResult *result);
// Between two steps.
void replanning_move_if_it_pays(Placing *placing);

// A placement for a newly requested layout, and the terms that would hold from then on.
typedef struct {
    Advice advice;   // with no decision where there are no figures, and its placement is the plain one
    Problem problem; // or zeros
} Rescale;

// Takes over `plain`, which placement_make gave for that request.
void replanning_propose(Rescale *rescale, const Placing *placing, const Job *requested, Placement plain);
// Adds `before`, `after` and `price` to a reply, as decisions.jsonl has them.
void replanning_describe(const Rescale *rescale, json_t *reply);
// Takes on the new terms, where the run has the advised placement already.
void replanning_adopt(Placing *placing, Rescale *rescale);
// Moves to the advised placement, and then does the same.
bool replanning_move(Placing *placing, Rescale *rescale, MoveCost *cost, Error *error);
void rescale_free(Rescale *rescale);
