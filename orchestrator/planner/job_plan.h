// A job planned on paper, for `baton plan`: no rank runs, and no device is needed.
#pragma once

#include "orchestrator/planner/assumptions.h"
#include "orchestrator/planner/choice.h"

// It points into itself, so it must not move.
typedef struct {
    Job job; // a shallow copy
    Placement plain;
    JobSizes sizes;
    Problem problem;
    Choice choice;
} JobPlan;

// Plans for `ranks`. Beyond the cluster's own, its devices are repeated. A job that cannot fit gives a
// choice with no proposals, and is no error. Free the plan after a failure too.
bool job_plan_make(JobPlan *plan, const Job *job, const Assumptions *assumptions, int32_t ranks,
                   double within, Error *error);
void job_plan_free(JobPlan *plan);

static inline bool job_plan_fits(const JobPlan *plan) {
    return plan->choice.proposals.count > 0;
}

static inline const Proposal *job_plan_best(const JobPlan *plan) {
    return plan->choice.proposals.items;
}
